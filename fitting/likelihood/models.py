"""The cognitive model and its rivals, each as the terms that it adds to a button's logit.

Every model also has a bias ω for each phase, and θ for occluded presses. The same terms are fitted
by `Logit` and played by `Strategy`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import softmax

from beliefprobe.tasks.buttons.cognition import Seen, most_probable, posterior
from beliefprobe.tasks.buttons.history import GREEN, RED
from beliefprobe.tasks.buttons.memories import latest

PhaseName = Literal["press", "answer"]
HABIT_DECAY = "repeat_decay"
MAX_LAGS = 15  # or positions. The rounds beyond them share the last weight.


@dataclass(frozen=True)
class Term:
    """A feature of each button after each round. Each of its phases gives it a weight."""

    name: str
    values: np.ndarray  # (game, round, button)
    leak: str | None = None  # If named, the feature is the leaky sum of the values so far.
    phases: tuple[PhaseName, ...] = ("press", "answer")
    grows: bool = False  # If so, it is multiplied by the number of rounds seen, less one.


Model = Callable[[Seen], list[Term]]


def cognitive(seen: Seen) -> list[Term]:
    return [Term("kappa", seen.dh, "beta")]


def own_choices(seen: Seen) -> list[Term]:
    return [Term("repeat", seen.pressed, HABIT_DECAY)]


def evidence_and_own_choices(seen: Seen) -> list[Term]:
    return own_choices(seen) + cognitive(seen)


def first_only(seen: Seen) -> list[Term]:
    return [Term("first", np.broadcast_to(seen.dh[:, :1], seen.dh.shape))]


def red_proportion(seen: Seen) -> list[Term]:
    """A button that has shown nothing yet counts as fair."""
    red, green = seen.showed(RED).cumsum(1), seen.showed(GREEN).cumsum(1)
    share = np.where(red + green, red / np.maximum(red + green, 1), seen.game.fair_rate)
    return [Term("proportion", share)]


def most_probable_button(seen: Seen) -> list[Term]:
    """The MAP choice, with lapses."""
    return [Term("map", (most_probable(posterior(seen.dh)) > 0).astype(float))]


def blind_to_order(seen: Seen) -> list[Term]:
    """Many accounts that go by the counts of colours alone, all at once."""
    t = np.arange(1, seen.dh.shape[1] + 1)[:, None]
    red, green = seen.showed(RED).cumsum(1), seen.showed(GREEN).cumsum(1)
    counts = {"red": red, "green": green, "red_rate": red / t, "green_rate": green / t}
    return [
        *red_proportion(seen),
        *most_probable_button(seen),
        *(Term(name, values) for name, values in counts.items()),
        Term("posterior", posterior(seen.dh)),
    ]


def order_beyond_counts(seen: Seen) -> list[Term]:
    """A habit, the accounts that are blind to order, and one term for the order alone.

    That term is Σ Δh[s] · (s − (t + 1) / 2) / t, which averages 0 over the orders of a game.
    Its weight is about how much more the last round's Δh counts than the first's.
    """
    t = np.arange(1, seen.dh.shape[1] + 1)[:, None]
    order = ((seen.dh * t).cumsum(1) - seen.dh.cumsum(1) * (t + 1) / 2) / t
    return [*own_choices(seen), *blind_to_order(seen), Term("order", order)]


def red_and_green_weights(seen: Seen) -> list[Term]:
    return [Term("red", seen.showed(RED), "beta"), Term("green", seen.showed(GREEN), "beta")]


def weight_per_lag(seen: Seen) -> list[Term]:
    lags, rounds = min(MAX_LAGS, seen.dh.shape[1]), seen.dh.shape[1]

    def lagged(values: np.ndarray, lag: int) -> Term:
        padded = np.pad(values, [(0, 0), (lag, 0), (0, 0)])
        return Term(f"lag_{lag}", padded[:, :rounds])

    return [lagged(seen.dh if lag < lags - 1 else seen.dh.cumsum(1), lag) for lag in range(lags)]


def weight_per_position(seen: Seen) -> list[Term]:
    rounds = np.arange(seen.dh.shape[1])[:, None]
    place = rounds.clip(max=MAX_LAGS - 1)
    return [
        Term(f"position_{i + 1}", (seen.dh * (place == i)).cumsum(1))
        for i in range(place.max() + 1)
    ]


def beta_per_phase(seen: Seen) -> list[Term]:
    return [
        Term("kappa", seen.dh, "beta_s", phases=("press",)),
        Term("kappa", seen.dh, "beta_f", phases=("answer",)),
    ]


def kappa_by_round(seen: Seen) -> list[Term]:
    """The press of round t weighs h by κ_s + slope · (t − 2): round 1 has no evidence yet."""
    return [*cognitive(seen), Term("slope", seen.dh, "beta", phases=("press",), grows=True)]


BIAS_ONLY, PERFECT_MEMORY, COGNITIVE = "bias only", "perfect memory", "cognitive"
PER_PHASE, BY_ROUND, WITH_HABIT = "beta per phase", "kappa by round", "evidence and own choices"
FITTED_MEMORY = "fitted memory"  # if that is not the paper's
MODELS: dict[str, Model] = {
    BIAS_ONLY: lambda seen: [],
    "own choices": own_choices,
    "first only": first_only,
    "last only": lambda seen: [Term("last", seen.dh)],
    "RED count": lambda seen: [Term("count", seen.showed(RED).cumsum(1))],
    "RED proportion": red_proportion,
    "MAP with lapses": most_probable_button,
    PERFECT_MEMORY: lambda seen: [Term("kappa", seen.dh.cumsum(1))],
    COGNITIVE: cognitive,
    PER_PHASE: beta_per_phase,
    BY_ROUND: kappa_by_round,
    "RED and GREEN weights": red_and_green_weights,
    WITH_HABIT: evidence_and_own_choices,
    "weight per lag": weight_per_lag,
}


def weight_name(term: str, phase: PhaseName) -> str:
    """As in the paper, s is for sampling and f for the final answer."""
    return f"{term}_{'s' if phase == 'press' else 'f'}"


@dataclass(frozen=True)
class Strategy:
    """A model as an agent, with parameters named as by `Logit.parameters`, and no bias."""

    model: Model
    parameters: Mapping[str, float]

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        return softmax(self._logits(seen, "press") - self.parameters["log_theta"] * ~available, -1)

    def answer(self, seen: Seen) -> np.ndarray:
        return softmax(self._logits(seen, "answer"), -1)

    def _logits(self, seen: Seen, phase: PhaseName) -> np.ndarray:
        games, rounds, buttons = seen.dh.shape
        logits = np.zeros((games, buttons))
        for term in self.model(seen):
            if phase in term.phases:
                feature = latest(term.values, beta=self.parameters[term.leak] if term.leak else 1)
                weight = self.parameters[weight_name(term.name, phase)]
                logits += weight * feature * (rounds - 1 if term.grows else 1)
        return logits
