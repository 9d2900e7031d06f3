"""A kernel: the weight that the observation of an earlier round has after round t.

However it is measured, it is a table of (round, lag) cells, and is summarised in the same way.
Intervals come from a jackknife over groups of games. A bootstrap would put copies of one game on
both sides of the encoded kernel's cross-validation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import optimize

from beliefprobe.errors import check_seed
from beliefprobe.probes.design import by_length
from beliefprobe.stats import Estimate, jackknife, stream

_GROUPS = 20
MIN_PER_LAG = 10  # games behind a lag that is reported
MAX_MISFIT = 0.1  # beyond which no leak describes a kernel


def kept_rows(groups: np.ndarray, *, seed: int) -> np.ndarray:
    """(1 + sample, row): all rows, then all but those of one group of games."""
    check_seed(seed)
    group = by_length(groups, stream(seed, "jackknife groups")) % _GROUPS
    return np.arange(-1, group.max() + 1)[:, None] != group


@dataclass(frozen=True)
class Kernel:
    """Axis `round` starts at round 1, and `lag` at 0. A cell of weight 0 was not measured."""

    cells: np.ndarray  # (1 + sample, round, lag): the kernel, raised to `power`
    weights: np.ndarray  # (1 + sample, round, lag)
    games: np.ndarray  # (lag,): how many stand behind it
    power: int = 1  # Squared norms can be averaged without bias, and norms cannot.

    @classmethod
    def of_means(
        cls, values: np.ndarray, rounds: np.ndarray, lags: np.ndarray, groups: np.ndarray, seed: int
    ) -> Self:
        """From single measurements, each with its round, lag and game."""
        size, kept = rounds.max(), kept_rows(groups, seed=seed)
        sums, counts = (
            np.stack([np.bincount((rounds - 1) * size + lags, x * rows, size**2) for rows in kept])
            for x in (values, 1)
        )
        games = pd.Series(groups).groupby(lags).nunique().reindex(range(size), fill_value=0)
        sums, counts = sums.reshape(-1, size, size), counts.reshape(-1, size, size)
        return cls(sums / np.maximum(counts, 1), counts, games.to_numpy())

    def by_cell(self) -> pd.DataFrame:
        """round, position, value."""
        rounds, lags = np.nonzero(self.weights[0])
        value = self._root(self.cells[0, rounds, lags])
        return pd.DataFrame({"round": rounds + 1, "position": rounds + 1 - lags, "value": value})

    def by_lag(self) -> pd.DataFrame:
        """lag, games, value, low, high: means over rounds, for the lags that enough games have."""
        lags = self._lags()
        ends = jackknife(self._pooled(self.cells)[:, lags])._asdict()
        table = {"lag": lags, "games": self.games[lags]}
        return pd.DataFrame(table | {name: self._root(x) for name, x in ends.items()})

    def minus(self, other: Self) -> pd.DataFrame:
        """lag, value, low, high. It is paired, if both are of the same rows under one seed."""
        lags = np.intersect1d(self._lags(), other._lags())
        own, theirs = (x._root(x._pooled(x.cells)[:, lags]) for x in (self, other))
        return pd.DataFrame({"lag": lags, **jackknife(own - theirs)._asdict()})

    def like(self, beta: float) -> np.ndarray:
        """`by_lag`, were each round's total spread over its lags as (1 − β)^lag."""
        shape, weights = self._shape(beta), self.weights[0]
        totals = (weights * self.cells[0]).sum(1) / (weights @ shape).clip(min=1e-300)
        return self._root(self._pooled(totals[:, None] * shape)[0, self._lags()])

    def size(self) -> Estimate:
        """The mean of all measurements, raised to `power`."""
        return jackknife((self.weights * self.cells).sum((1, 2)) / self.weights.sum((1, 2)))

    def leak(self) -> Estimate:
        """The β for which (1 − β)^lag fits best, with a scale for each round."""
        leaks = list(map(self._best_leak, self.cells, self.weights))
        return jackknife(np.array(leaks)).within(-1, 1)

    def misfit(self) -> float:
        """By how much that leak misses, beyond the intervals, over the kernel's own size.

        The misses are averaged by lag, and by position, and the worse of the two counts. A kernel
        that is high at both ends has a leak near 0, and only this tells it from a flat one.
        """
        cells, weights, shape = self.cells[0], self.weights[0], self._shape(self.leak().value)
        scales = (weights * cells) @ shape / (weights @ shape**2).clip(min=1e-300)
        misses = self.weights * (self.cells - scales[:, None] * shape)
        rounds, lags = np.indices(cells.shape)
        worst = 0.0
        for margin in (lags, rounds - lags):
            member = margin[..., None] == np.arange(len(cells))
            sums, counts = (np.tensordot(x, member, 2) for x in (misses, self.weights))
            _, low, high = jackknife(sums / counts.clip(min=1e-300))
            worst = max(worst, float(counts[0] @ np.clip(0, low, high) ** 2))
        return float(np.sqrt(worst / max(np.sum(weights * cells**2), 1e-300))) / self.power

    def _best_leak(self, cells: np.ndarray, weights: np.ndarray) -> float:
        def loss(beta: float) -> float:
            shape = self._shape(beta)
            return -np.sum(((weights * cells) @ shape) ** 2 / (weights @ shape**2).clip(min=1e-300))

        grid = np.linspace(-1, 1, 41)
        near = min(grid, key=loss)
        bounds = max(near - 0.05, -1), min(near + 0.05, 1)
        return optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-7}).x

    def _shape(self, beta: float) -> np.ndarray:
        return (1.0 - beta) ** (self.power * np.arange(self.cells.shape[2]))

    def _lags(self) -> np.ndarray:
        return np.flatnonzero((self.games >= MIN_PER_LAG) & self.weights.sum(1).all(0))

    def _pooled(self, cells: np.ndarray) -> np.ndarray:
        return (self.weights * cells).sum(1) / self.weights.sum(1).clip(min=1e-300)

    def _root(self, values: np.ndarray) -> np.ndarray:
        return np.sign(values) * np.abs(values) ** (1 / self.power)
