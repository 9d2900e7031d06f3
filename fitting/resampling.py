"""Intervals from resampling whole games. Rounds of one game are not independent."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

Name = TypeVar("Name")
RESAMPLES = 200  # of a fit; a mean gets ten times as many


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN for a weight that has no bound."""

    value: float
    low: float
    high: float


def flatten(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    """For JSON: NAME and NAME_interval, both None where there is no estimate."""
    flat: dict[str, Any] = {}
    for name, x in estimates.items():
        ends = [x.low, x.high] if x and not np.isnan(x.low) else None
        flat |= {name: x and x.value, f"{name}_interval": ends}
    return flat


def resample(games: int, rng: np.random.Generator) -> np.ndarray:
    """(game,): how often each game is drawn into one bootstrap sample."""
    return np.bincount(rng.integers(games, size=games), minlength=games).astype(float)


def interval(samples: np.ndarray) -> np.ndarray:
    """(sample, ...) -> (..., 2): the central 95%."""
    return np.moveaxis(np.quantile(samples, [0.025, 0.975], axis=0), 0, -1)


def estimate(value: float, samples: np.ndarray) -> Estimate:
    return Estimate(float(value), *interval(samples).tolist())


def averages_zero(surprises: np.ndarray) -> bool:
    """Whether independent terms could have a mean of 0, allowing five standard errors."""
    return bool(abs(surprises.sum()) <= 5 * np.sqrt((surprises**2).sum()) + 1e-6)


def mean(totals: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Estimate | None:
    """The mean over rows, from each game's total and number of rows. None if there are none."""
    return means({"": (totals, rows)}, rng)[""]


def means(
    quantities: Mapping[Name, tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
) -> dict[Name, Estimate | None]:
    """Several of `mean`, on the same resamples."""
    totals, rows = np.array(list(quantities.values()), dtype=float).swapaxes(0, 1)
    table = np.stack([np.where(rows > 0, totals, 0), rows])
    sums = np.array([table @ resample(rows.shape[1], rng) for _ in range(10 * RESAMPLES)])
    return {
        name: estimate(total / n, drawn[count > 0] / count[count > 0]) if n else None
        for name, (total, n), (drawn, count) in zip(quantities, table.sum(2).T, sums.T, strict=True)
    }
