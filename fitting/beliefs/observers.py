"""A task's ideal observer as the model of its answers: logits = κ · the ideal logits + a bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from beliefprobe.fitting.cognitive.gate import Gate, check_floor
from beliefprobe.fitting.cognitive.result import Fit, Leak
from beliefprobe.fitting.likelihood.choices import Phase
from beliefprobe.fitting.likelihood.nonlinear import Nonlinear, Parameter
from beliefprobe.fitting.likelihood.refits import Refitted, draws_of
from beliefprobe.fitting.protocol import HEADLINE, Belief, BeliefModel
from beliefprobe.stats import Estimate, flatten, mean
from beliefprobe.stats.bootstrap import RESAMPLES, ratios
from beliefprobe.stats.folds import training_sets
from beliefprobe.tasks.sequences.games import Sequences
from beliefprobe.tasks.sequences.own import RESERVED
from beliefprobe.tasks.sequences.task import Symbols


@dataclass(frozen=True)
class Observed(Belief):
    task: Symbols
    kappa: float = 1

    defaults = (HEADLINE,)

    @property
    def names(self) -> Sequence[str]:
        return (*self.task.game.latents, *RESERVED)

    def latents(self, episodes: Sequences, site: str) -> dict[str, np.ndarray]:
        return self.task.latents(episodes)

    def logits(self, episodes: Sequences) -> np.ndarray:
        return self.kappa * self.task.latents(episodes)["next"]

    def flip_effects(self, episodes: Sequences, flips: pd.DataFrame) -> np.ndarray:
        return self.kappa * flips.ideal.to_numpy()

    def columns(self, width: int) -> Sequence[str]:
        return list(map(str, range(width)))


@dataclass(frozen=True)
class IdealObserver(BeliefModel):
    task: Symbols

    def fit(self, episodes: Sequences, *, seed: int, floor: float, like: Fit | None = None) -> Fit:
        return _Scores(self.task, episodes, seed).fit(seed=seed, floor=floor)

    def describe(self, episodes: Sequences, *, seed: int, floor: float, **_: Any) -> dict[str, Any]:
        """`explained` is the held-out gain, as a share of all that the rival leaves."""
        scores = _Scores(self.task, episodes, seed)
        explained = flatten({"explained": ratios([scores.gain], scores.left, seed)[0]})
        return scores.fit(seed=seed, floor=floor).summary() | explained

    def belief(self, summary: dict[str, Any]) -> Observed:
        return Observed(self.task, summary["kappa_f"] if summary["identified"] else 1)

    def ideal(self) -> Observed:
        return Observed(self.task)


class _Scores:
    """The observer and its rival, fitted to some games. `gain`, `left` and `rows` are by game."""

    def __init__(self, task: Symbols, episodes: Sequences, seed: int) -> None:
        (games, columns), asked = np.nonzero(episodes.asked), episodes.asked[..., None]
        target, ones = episodes.answer_probs[episodes.asked].T, np.ones(len(episodes.games))
        phase = Phase(
            "answer", games, columns + 1, columns + 1 < episodes.rounds[games], target, {}
        )
        ideal = np.where(asked, task.latents(episodes)["next"], 0)
        drift = np.broadcast_to(ideal.sum(0) / asked.sum(0).clip(min=1), ideal.shape)
        weights = [Parameter(0)] * 2
        rival = Nonlinear(phase, lambda w: w * drift, weights[:1])
        self.model = Nonlinear(phase, lambda w, kappa: w * drift + kappa * (ideal - drift), weights)
        self.best = self.model.fit(ones, self.model.start)
        training = training_sets(len(ones), np.random.default_rng(seed))
        blind = rival.held_out(rival.fit(ones, rival.start), training)
        own = self.model.held_out(self.best, training)
        self.gain, self.left, self.rows = (
            np.bincount(games, x, len(ones)) for x in (blind - own, blind - phase.entropy, None)
        )

    def fit(self, *, seed: int, floor: float) -> Fit:
        """The gate's rival knows the round, as the ideal logits can drift with it on average."""
        check_floor(floor)
        gain = mean(self.gain, self.rows, np.random.default_rng(seed)) or Estimate(0, 0, 0)
        gate, games = Gate("the round alone", gain, floor, shows_leak=True), len(self.rows)

        def named(x: np.ndarray) -> dict[str, Any]:
            return {"kappa_f": x[-1], "omega_f": tuple(softmax(x[: self.model.answers]).tolist())}

        refits = self.model.refits(self.best, draws_of(games, seed, RESAMPLES))
        refitted = Refitted.of(named(self.best), map(named, refits))
        return Fit(refitted, gate, Leak(identified=gate.passed), "probabilities", games)
