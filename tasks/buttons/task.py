"""The four buttons as a `Task`: the model is told the rules, presses, and names the biased one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from beliefprobe.tasks.buttons import counterfactuals
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.game import Game, deal
from beliefprobe.tasks.buttons.history import RED, History
from beliefprobe.tasks.buttons.prompts import Prompt
from beliefprobe.tasks.buttons.reasoning import Reasoning
from beliefprobe.tasks.buttons.table import from_table, to_table
from beliefprobe.tasks.buttons.targets import CHOOSING, SITES, baseline_features
from beliefprobe.tasks.episodes import Pairs, along_flips
from beliefprobe.tasks.protocol import Task


class OfButtons(Task):
    """What does not depend on who presses the buttons."""

    game: Game
    baseline_parts = {"last_and_own": ("last_observation", "own_choices")}  # noqa: RUF012

    def digest(self, episodes: History) -> str:
        return counterfactuals.digest(episodes)

    def baselines(self, episodes: History, site: str) -> dict[str, np.ndarray]:
        found = baseline_features(episodes, site)
        if self.forks(site):  # A fork gets its own button's features, and those of all together.
            found = {k: [*x, *(y.sum(-1, keepdims=True) for y in x)] for k, x in found.items()}
        return {k: np.hstack([self.rows(episodes, site, y) for y in x]) for k, x in found.items()}

    def evidence(self, episodes: History) -> tuple[np.ndarray, np.ndarray]:
        """Δh also tells which button was pressed, and later presses can follow earlier colours."""
        seen = Seen.of(episodes, self.game)
        return seen.dh, np.add(*seen.colours)

    def flipped(self, episodes: History, games: np.ndarray, columns: np.ndarray) -> History:
        return counterfactuals.flipped(episodes, games, columns)

    def flip_direction(self, real: History, flips: History, columns: np.ndarray) -> np.ndarray:
        """The effect is the change, from GREEN to RED, in the pressed button's logit less the mean
        of the others'."""
        at = (np.arange(len(columns)), columns)
        contrast = (real.buttons * real.one_hot(real.choices[at]) - 1) / (real.buttons - 1)
        return contrast * np.where(flips.outcomes[at] == RED, 1, -1)[:, None]

    def flip_effects(self, real: History, flips: History, columns: np.ndarray) -> pd.DataFrame:
        change = np.log(flips.answer_probs) - np.log(real.answer_probs)
        along = self.flip_direction(real, flips, columns)[:, None]
        return along_flips(flips, columns, effect=np.vecdot(change, along))

    def twins(self, episodes: History) -> History:
        return counterfactuals.order_twins(episodes)

    def pairs(self, episodes: History, count: int, *, lag: int, swap: bool, seed: int) -> Pairs:
        return counterfactuals.interchange_pairs(episodes, count, lag=lag, swap=swap, seed=seed)

    def toward(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        sums = (Seen.of(x, self.game).dh.cumsum(1) for x in (pairs.real, pairs.other))
        red = pairs.other.outcomes[np.arange(len(pairs.rounds)), pairs.rounds - 1] == RED
        return pairs.change(*sums), np.where(red, 1, -1)

    def describe(self) -> str:
        game = self.game
        moves = f" Between rounds, the bias moved to another with probability {game.hazard:g}."
        return (
            f"One of {game.buttons} buttons showed RED with probability {game.biased_rate:g}, and "
            f"the others with {game.fair_rate:g}.{moves if game.hazard else ''}"
        )


@dataclass(frozen=True)
class Buttons(OfButtons):
    game: Game
    prompt: Any = None  # a `Prompt`, if a model is to play
    reasoning: Reasoning | None = None

    name = "buttons"
    sites = SITES
    answer_site = "answer"
    scored_sites = CHOOSING
    patch_sites = ("outcome", "decision", "answer", "span")

    def deal(self, games: Iterable[int], *, seed: int) -> Any:
        return deal(self.game, games, seed=seed)

    def replayed(self, episodes: History, *, seed: int) -> Any:
        return counterfactuals.replayed(episodes, self.game, seed=seed)

    def to_table(self, episodes: History, *, agent: str) -> pd.DataFrame:
        return to_table(episodes, self.game, agent=agent)

    def from_table(self, table: pd.DataFrame) -> History:
        [history] = from_table(table, self.game, silent=self.reasoning is not None).values()
        return history

    def irrelevant(self) -> Self:
        return replace(self, prompt=Prompt.irrelevant(self.prompt))
