"""Intervals of a model's parameters, from fitting it again to resampled games."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from beliefprobe.fitting.likelihood.choices import Phase
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import HABIT_DECAY, Term
from beliefprobe.stats import Estimate, stream
from beliefprobe.stats.bootstrap import estimate, interval, resample

# Probabilities that follow a model exactly give the same fit in every resample, off the truth by
# the pull of the penalty alone. A leak's interval is widened by more than that.
_RESOLUTION = 1e-4


def leak_estimate(value: float, samples: np.ndarray, *, limit: float = 1) -> Estimate:
    low, high = (interval(samples) + np.array([-_RESOLUTION, _RESOLUTION])).clip(-limit, limit)
    return Estimate(float(value), float(low), float(high))


@dataclass(frozen=True)
class Refitted:
    """A model's parameters, and the same refitted to resampled games."""

    values: dict[str, Any]
    samples: dict[str, np.ndarray]  # (resample, ...)
    leaks: list[str]
    unbounded: list[str]

    @classmethod
    def of(
        cls,
        values: dict[str, Any],
        refits: Iterable[dict[str, Any]],
        leaks: Sequence[str] = (),
        unbounded: Sequence[str] = (),
    ) -> Self:
        fits = list(refits)
        samples = {name: np.array([fit[name] for fit in fits]) for name in values}
        return cls(values, samples, list(leaks), list(unbounded))

    def __or__(self, other: "Refitted") -> "Refitted":
        """Of two models that were refitted to the same resamples."""
        lists = self.leaks + other.leaks, self.unbounded + other.unbounded
        return Refitted(self.values | other.values, self.samples | other.samples, *lists)

    def estimate(self, name: str) -> Estimate:
        value, samples = self.values[name], self.samples[name]
        if name in self.unbounded:  # Every refit stops where the penalty stops it.
            return Estimate(value, np.nan, np.nan)
        return leak_estimate(value, samples) if name in self.leaks else estimate(value, samples)


def draws_of(games: int, seed: int, resamples: int) -> np.ndarray:
    """(resample, game). Fits that share a seed share these, so their differences are paired."""
    rng = stream(seed, "refits")
    return np.array([resample(games, rng) for _ in range(resamples)])


def refit(
    model: Logit, best: np.ndarray, games: int, *, seed: int, resamples: int, held: int = 0
) -> Refitted:
    fits = map(model.parameters, model.refits(best, draws_of(games, seed, resamples), held=held))
    unbounded = model.unbounded(best, np.ones(games))
    return Refitted.of(model.parameters(best), fits, model.leaks, unbounded)


def fit_and_refit(
    phases: Sequence[Phase], terms: Sequence[Term], games: int, *, seed: int, resamples: int
) -> Refitted:
    """If the terms start with a habit, its decay is fitted first and then held during the refits:
    with no habit, it has no optimum to find."""
    model, everything = Logit(phases, terms), np.ones(games)
    habit = [Logit(phases, terms[:1]).fit(everything)[0]] if terms[0].leak == HABIT_DECAY else []
    best = model.fit(everything, leaks=habit)
    return refit(model, best, games, seed=seed, resamples=resamples, held=len(habit))
