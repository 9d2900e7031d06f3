"""From held-out errors to R², with intervals from resampling games."""

import numpy as np
import pandas as pd
from scipy import sparse

from beliefprobe.probes.design import Design
from beliefprobe.stats.bootstrap import shared_resamples


def resampled_means(values: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """(row, k) -> (1 + sample, k): the mean over rows, with whole `groups` resampled."""
    by_game = pd.DataFrame(values).groupby(groups)
    counts = shared_resamples(by_game.ngroups, seed)
    return counts @ by_game.sum().to_numpy() / (counts @ by_game.size().to_numpy())[:, None]


class Scorer:
    """R² within each round, then averaged. All scores share their resamples, so they pair up."""

    def __init__(self, design: Design, totals: np.ndarray, varies: np.ndarray, *, seed: int):
        """`totals` is (row, target), the errors that score 0; `varies` is (round, target)."""
        games, self._rounds, rows = design.group.max() + 1, len(varies), len(design.rows)
        cell = design.group * self._rounds + design.round
        self._cells = sparse.csr_array(
            (np.ones(rows), (cell, np.arange(rows))), shape=(games * self._rounds, rows)
        )
        self._counts = shared_resamples(games, seed)
        totals = self._summed(totals, self._counts)
        self._totals = np.where(varies & (totals > 0), totals, np.nan)

    def by_round(self, errors: np.ndarray) -> np.ndarray:
        """(row, target) -> (round, target), not resampled. NaN where a target does not vary."""
        return 1 - self._summed(errors, self._counts[:1])[0] / self._totals[0]

    def overall(self, errors: np.ndarray) -> np.ndarray:
        """(row, target) -> (1 + sample, target). A round with a NaN error is left out."""
        return np.nanmean(1 - self._summed(errors, self._counts) / self._totals, axis=1)

    def correlation(self, products: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """Like `overall`, from each row's y ŷ and ŷ². A constant ŷ scores 0."""
        cross, spread = (self._summed(x, self._counts) for x in (products, squares))
        return np.nanmean(cross / np.sqrt(self._totals * np.where(spread == 0, 1, spread)), axis=1)

    def _summed(self, squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        by_game = (self._cells @ squares).reshape(counts.shape[1], -1)
        return (counts @ by_game).reshape(len(counts), self._rounds, -1)
