"""Intervals from resampling whole games. Rounds of one game are not independent."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy.special import ndtri, stdtrit

from beliefprobe.stats.estimates import Estimate

Name = TypeVar("Name")
RESAMPLES = 200  # of a fit; a mean gets ten times as many
_SHARED_RESAMPLES = 1000


def draw(units: int, samples: int, rng: np.random.Generator) -> np.ndarray:
    """(sample, unit): the indices of the games, or items, in each bootstrap sample."""
    return rng.integers(units, size=(samples, units))


def resample(games: int, rng: np.random.Generator) -> np.ndarray:
    """(game,): how often each game is drawn into one bootstrap sample."""
    return np.bincount(draw(games, 1, rng)[0], minlength=games).astype(float)


def shared_resamples(games: int, seed: int) -> np.ndarray:
    """(1 + sample, game): every game once, then the same counts for all callers with this seed.

    They are distributed as those of `resample`, but are other draws. Published intervals rest on
    both: those of probes and patches on these, and those of fits on `resample`.
    """
    rng, even = np.random.default_rng(seed), np.full(games, 1 / games)
    return np.vstack([np.ones(games), rng.multinomial(games, even, _SHARED_RESAMPLES)])


def interval(samples: np.ndarray) -> np.ndarray:
    """(sample, ...) -> (..., 2): the central 95%."""
    return np.moveaxis(np.quantile(samples, [0.025, 0.975], axis=0), 0, -1)


def estimate(value: float, samples: np.ndarray) -> Estimate:
    return Estimate(float(value), *interval(samples).tolist())


def with_interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(1 + sample, ...) -> the value, and the ends of its 95% interval. NaN is left out."""
    low, high = np.nanquantile(samples[1:], [0.025, 0.975], axis=0)
    return samples[0], low, high


def columns(names: Sequence[str], samples: np.ndarray) -> dict[str, np.ndarray]:
    """`with_interval`, under three names."""
    return dict(zip(names, with_interval(samples), strict=True))


def named_columns(name: str, samples: np.ndarray) -> dict[str, np.ndarray]:
    """`with_interval`, as NAME, NAME_low and NAME_high."""
    return columns([name, f"{name}_low", f"{name}_high"], samples)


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


def mean_of_few(values: np.ndarray, seed: int) -> Estimate:
    """A bootstrap of few units is too narrow, so it is widened as Student's t widens a normal."""
    n, centre = len(values), float(values.mean())
    if n < 2:
        return Estimate(centre, np.nan, np.nan)
    ends = interval(values[draw(n, 10 * RESAMPLES, np.random.default_rng(seed))].mean(1))
    wider = np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.975) / ndtri(0.975)
    return Estimate(centre, *(centre + wider * (ends - centre)))


def ratios(above: Sequence[np.ndarray], below: np.ndarray, seed: int) -> list[Estimate]:
    """Of each quantity's sum to that of one other. All are given by game."""
    counts = shared_resamples(len(below), seed)
    samples = np.array(above) @ counts.T / (counts @ below).clip(min=1e-12)
    return [estimate(x[0], x[1:]) for x in samples]
