"""Intervals from resampling whole games. Rounds of one game are not independent."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def resample(games: int, rng: np.random.Generator) -> np.ndarray:
    """(game,): how often each game is drawn into one bootstrap sample."""
    return np.bincount(rng.integers(games, size=games), minlength=games).astype(float)


def interval(samples: np.ndarray) -> np.ndarray:
    """(sample, ...) -> (..., 2): the central 95%."""
    return np.moveaxis(np.quantile(samples, [0.025, 0.975], axis=0), 0, -1)


def mean(totals: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Estimate | None:
    """The mean over rows, from each game's total and number of rows. None if there are none."""
    totals, rows = totals[rows > 0].astype(float), rows[rows > 0].astype(float)
    if not len(rows):
        return None
    draws = (resample(len(rows), rng) for _ in range(2000))
    samples = np.array([(counts @ totals) / (counts @ rows) for counts in draws])
    return Estimate(float(totals.sum() / rows.sum()), *interval(samples).tolist())
