"""Fit a model whose likelihood has several optima: to all its runs, and with some held out.

In people's estimates, half of all starts end hundreds of nats below the best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from beliefprobe.fitting.likelihood.logit import PENALTY
from beliefprobe.fitting.switching.strategies import Model

_STARTS, _BATCHES, _HITS = 16, 4, 3  # Batches of starts go on until so many find the best.
_TOLERANCE = 1e-5  # nats that a step must gain
_SAME, _NEAR = 0.05, 0.5  # nats between optima that count as one, and that are as good
_RIVALS, _IN_REACH = 3, 20.0  # optima that a fold goes on from, and how far below its best


class Peak(NamedTuple):
    x: np.ndarray
    by_run: np.ndarray  # (run,): log-likelihoods

    def height(self, counts: np.ndarray) -> float:
        return float(self.by_run @ counts - PENALTY * self.x @ self.x)


@dataclass(frozen=True)
class Fitted:
    model: Model
    peaks: list[Peak]  # the distinct optima, from the best
    starts: int
    hits: int  # the starts that reached the best

    @property
    def settled(self) -> bool:
        return self.hits >= _HITS

    @property
    def x(self) -> np.ndarray:
        return self.peaks[0].x

    @property
    def log_likelihood(self) -> float:
        return float(self.peaks[0].by_run.sum())

    def bic(self) -> float:
        responses = self.model.trials.responded.sum()
        return float(self.model.free_parameters * np.log(responses) - 2 * self.log_likelihood)

    def without(self, training: np.ndarray) -> list[Peak]:
        """The fit to each training set, (fold, run). Each chooses among the optima by itself."""
        fits = []
        for counts in training:
            near = sorted(self.peaks, key=lambda peak: -peak.height(counts))[:_RIVALS]
            floor = near[0].height(counts) - _IN_REACH
            tried = [climb(self.model, x.x, counts) for x in near if x.height(counts) > floor]
            fits.append(max(tried, key=lambda peak: peak.height(counts)))
        return fits


def held_out(folds: Sequence[Peak], training: np.ndarray) -> np.ndarray:
    """(run,): the log-likelihood of each, from the fit that has not seen it."""
    return ((1 - training) * [peak.by_run for peak in folds]).sum(0)


def search(model: Model, rng: np.random.Generator, *, also: Sequence[np.ndarray] = ()) -> Fitted:
    """Climb from Latin hypercubes of starts, and from those that are given."""
    (low, high), everything = model.ranges[1:3], np.ones(model.trials.chain.runs)
    np.empty(4_000_000)  # Once it has freed so much, glibc stops giving memory back at every step.
    peaks = [climb(model, x, everything) for x in also]
    for _ in range(_BATCHES):
        cube = rng.permuted(np.tile(np.linspace(0, 1, _STARTS), (len(low), 1)), axis=1).T
        peaks += [climb(model, x, everything) for x in low + cube * (high - low)]
        peaks.sort(key=lambda peak: -peak.height(everything))
        heights = np.array([peak.height(everything) for peak in peaks])
        if (hits := int((heights > heights[0] - _NEAR).sum())) >= _HITS:
            break
    distinct = np.flatnonzero(np.diff(heights, prepend=np.inf) < -_SAME)
    return Fitted(model, [peaks[i] for i in distinct], len(peaks), hits)


def climb(model: Model, start: np.ndarray, counts: np.ndarray) -> Peak:
    """The nearest optimum, when each run counts so often. The penalty keeps it finite."""
    chain, unit = model.trials.chain, model.ranges[2] - model.ranges[1]
    weights = counts[chain.run]
    size = weights.sum()

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradient = model.score(x := scaled * unit, weights)
        penalised, slope = PENALTY * x @ x - values @ weights, 2 * PENALTY * x - gradient
        return penalised / size, slope * unit / size

    options = {"ftol": _TOLERANCE / size, "gtol": 0, "maxcor": 30}
    bounds = (model.ranges[[0, 3]] / unit).T
    found = minimize(
        loss, start / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return Peak(x := found.x * unit, chain.by_run(model.score(x, weights).log_likelihood))
