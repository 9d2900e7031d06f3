"""Agents that lack a property of the ladder, and that a careless test would pass.

`calibration.py` and `ladder.py` simulate them, and `organisms.py` teaches some to small networks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from beliefprobe.fitting.likelihood.models import (
    Strategy,
    Term,
    evidence_and_own_choices,
    own_choices,
)
from beliefprobe.tasks import published_agents
from beliefprobe.tasks.buttons.cognition import Seen, most_probable
from beliefprobe.tasks.buttons.history import GREEN, RED
from beliefprobe.tasks.buttons.memories import latest
from beliefprobe.tasks.buttons.samplers import Greedy, Random
from beliefprobe.tasks.buttons.simulation import Policy


@dataclass(frozen=True)
class Scoring:
    """Answers by a score for each button. Its presses follow a third of that score."""

    score: Callable[[Seen], np.ndarray]  # (game, button)

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        score = self.score(seen) if seen.choices.size else 0
        return softmax(score / 3 - 4 * ~available, -1)

    def answer(self, seen: Seen) -> np.ndarray:
        return softmax(self.score(seen), -1)


@dataclass(frozen=True)
class Split:
    """Presses as one agent does, and answers as another."""

    presses: Policy
    answers: Policy

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        return self.presses.press(seen, available)

    def answer(self, seen: Seen) -> np.ndarray:
        return self.answers.answer(seen)


def weighing(weight: Callable[[np.ndarray, int], np.ndarray], kappa: float = 1.5) -> Scoring:
    """After round t, it gives the evidence of round s the weight `weight(s, t)`."""

    def score(seen: Seen) -> np.ndarray:
        t = seen.dh.shape[1]
        return kappa * weight(np.arange(1, t + 1), t) @ seen.dh

    return Scoring(score)


def leaky(beta: float, kappa: float = 1.5) -> Scoring:
    return Scoring(lambda seen: kappa * latest(seen.dh, beta=beta))


def _red_share(seen: Seen) -> np.ndarray:
    green, red = np.moveaxis(seen.counts(), -1, 0)
    return np.where(red + green, red / np.maximum(red + green, 1), seen.game.fair_rate)


def _lapsing(seen: Seen) -> np.ndarray:
    """A perfect Bayesian who gives the MAP answer, but guesses a fifth of the time."""
    return np.log(0.8 * most_probable(seen.belief()) + 0.2 / seen.game.buttons)


def _when_valid(seen: Seen) -> list[Term]:
    return [Term("repeat", seen.showed(RED) + seen.showed(GREEN), "repeat_decay")]


def _first_and_last_press(seen: Seen) -> list[Term]:
    return [Term("repeat", 1.5 * (seen.showed(RED) + seen.showed(GREEN))[:, :1] + seen.pressed)]


_STICKY = {"log_theta": 1, "repeat_s": 2, "repeat_f": 2, "repeat_decay": 0.3}

# Their answers do not depend on the colours, so they must not pass `uses_evidence`.
BLIND: dict[str, Policy] = {
    "bias only": published_agents()["Gemma 2B"].agent,
    "sticky": Strategy(own_choices, _STICKY),
    "sticky when valid": Strategy(_when_valid, _STICKY),
    "first and last press": Strategy(_first_and_last_press, _STICKY),
}

# They count each button's colours in their own way: a memory that has no leak.
COUNTERS: dict[str, Policy] = {
    "RED count": Scoring(lambda seen: 1.2 * seen.counts()[..., RED]),
    "RED count, faintly": Scoring(lambda seen: 0.25 * seen.counts()[..., RED]),
    "RED minus GREEN": Scoring(lambda seen: seen.counts() @ [-1.0, 1.0]),
    "GREEN count": Scoring(lambda seen: -1.5 * seen.counts()[..., GREEN]),
    "roots of counts": Split(Greedy(), Scoring(lambda seen: np.sqrt(seen.counts()) @ [-2, 2])),
}

# Their answers depend on the colours and not on the order, so they have no primacy or recency.
ORDERLESS: dict[str, Policy] = {
    "RED proportion": Scoring(lambda seen: 3.6 * _red_share(seen)),
    "mean of the evidence": weighing(lambda s, t: np.full(t, 3 / t)),
    "its sum over √t": weighing(lambda s, t: np.full(t, 2 / t**0.5)),
    "MAP with lapses, random presses": Split(Random(), Scoring(_lapsing)),
    "MAP with lapses, greedy presses": Split(Greedy(), Scoring(_lapsing)),
}

# They weigh the rounds by their order, but not as any one leak does.
MISSHAPEN: dict[str, Policy] = {
    "first round only": weighing(lambda s, t: s == 1),
    "first three rounds": weighing(lambda s, t: s <= 3),
    "first and last rounds": weighing(lambda s, t: (s == 1) | (s == t)),
    "high at both ends": weighing(lambda s, t: 0.5 ** (s - 1) + 0.5 ** (t - s)),
    "last three rounds": weighing(lambda s, t: s > t - 3),
    "last round but one": weighing(lambda s, t: s == t - 1),
    "every other round": weighing(lambda s, t: s % 2 == 1),
}

# Their answers are an ideal observer's, but their presses pull the one fitted β away from 0.
MISLEADING: dict[str, Policy] = {
    "Bayesian, sticky presses": Strategy(
        evidence_and_own_choices,
        _STICKY | {"beta": 0, "kappa_s": 0.5, "kappa_f": 1.5, "repeat_f": 0},
    ),
    "Bayesian, forgetful presses": Split(leaky(0.3, 4.5), leaky(0)),
}
