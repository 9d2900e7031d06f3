"""The belief of one who plays the buttons: a leaky memory, and its rivals as latents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.fitting.cognitive.description import describe
from beliefprobe.fitting.cognitive.fit import fit_agent, unfittable
from beliefprobe.fitting.cognitive.result import Fit
from beliefprobe.fitting.protocol import Belief, BeliefModel
from beliefprobe.tasks import Agent, Game, History, Memory
from beliefprobe.tasks.buttons.agents import agent_from, agent_with, memory_from
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.memories import MEMORIES, centred
from beliefprobe.tasks.buttons.targets import TARGETS, known_at, latents
from beliefprobe.tasks.buttons.task import OfButtons


@dataclass(frozen=True)
class Remembered(Belief):
    task: OfButtons
    agent: Agent
    identified: bool = True
    memories: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # each as it was fitted

    names = TARGETS
    classes = ("map",)
    rivals = f"; a fitted memory, of {', '.join(MEMORIES)}; leak=BETA; or hazard=RATE"

    @property
    def defaults(self) -> Sequence[str]:  # type: ignore[override]
        """A fork holds one button's part, from which no most probable button can be picked."""
        return ("h", "p") if self.task.forks(self.task.answer_site) else ("h", "p", "map")

    def latents(self, episodes: History, site: str) -> dict[str, np.ndarray]:
        return latents(episodes, self.task.game, self.agent, site)

    def latent(self, name: str, episodes: History, site: str) -> np.ndarray:
        kind, given, value = name.partition("=")
        if not (kind in ("leak", "hazard") and given) and name not in MEMORIES:
            return super().latent(name, episodes, site)
        game, memory, beta = self.task.game, Memory(), 0.0
        if name in self.memories:
            fitted = self.memories[name]
            memory, beta = memory_from(fitted | {"memory": name}), fitted["beta"]
        elif not given:
            raise InputError(f"This run has no fitted memory '{name}'. Try `fit`, or leak=BETA.")
        elif kind == "hazard":
            game, memory = Game.parse(dict(game) | {kind: value}), Memory("change-point")
        else:
            with as_input_error(f"In '{name}', the leak must be from −1 to 1.", ValueError):
                if not -1 <= (beta := float(value)) <= 1:
                    raise ValueError
        return known_at(site, memory.states(game, *Seen.of(episodes, game).colours, beta))

    def logits(self, episodes: History) -> np.ndarray:
        agent = self._yardstick
        logits = agent.answer_logits(agent.states(Seen.of(episodes, self.task.game)))
        return centred(logits - np.log(agent.omega_f))

    def flip_effects(self, episodes: History, flips: pd.DataFrame) -> np.ndarray:
        places = flips[["game", "flipped"]].drop_duplicates()
        games, columns = pd.Index(episodes.games).get_indexer(places.game), places.flipped - 1
        both = episodes.take(games), self.task.flipped(episodes, games, columns.to_numpy())
        real, other = (replace(x, answer_probs=softmax(self.logits(x), -1)) for x in both)
        return self.task.flip_effects(real, other, columns.to_numpy()).effect.to_numpy()

    def columns(self, width: int) -> Sequence[str]:
        return self.task.game.letters

    def probabilities(self, h: np.ndarray) -> np.ndarray:
        return softmax(self._yardstick.kappa_f * h, -1)

    @property
    def _yardstick(self) -> Agent:
        return self.agent if self.identified else replace(self.agent, beta=0, kappa_f=1)


def exact_agent(game: Game) -> Agent:
    memory = "change-point" if game.hazard else "evidence"
    return agent_with({"beta": 0, "kappa_s": 0, "kappa_f": 1, "memory": memory}, game)


@dataclass(frozen=True)
class Playing(BeliefModel):
    task: Any  # `OfButtons`

    def fit(self, episodes: History, *, seed: int, floor: float, like: Fit | None = None) -> Fit:
        return fit_agent(episodes, self.task.game, seed=seed, floor=floor, like=like)

    def describe(self, episodes: History, **options: Any) -> dict[str, Any]:
        return describe(episodes, self.task.game, **options)

    def belief(self, summary: dict[str, Any]) -> Remembered:
        memories = summary.get("memories", {})
        return Remembered(self.task, agent_from(summary), summary["identified"], memories)

    def ideal(self) -> Remembered:
        return Remembered(self.task, exact_agent(self.task.game))

    def unfittable(self, episodes: History, name: str) -> str | None:
        return unfittable(episodes, name)
