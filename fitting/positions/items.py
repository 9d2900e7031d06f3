"""Means over items, with intervals from resampling them. An item's conditions stay together."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from beliefprobe.fitting.resampling import RESAMPLES, interval


def over_items(
    table: pd.DataFrame,
    by: Sequence[str],
    *,
    seed: int,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> pd.DataFrame:
    """From item, value and the columns `by` to `by`, items, value, low, high. NaN is left out.

    A bootstrap of few items is too narrow, so its interval is widened as Student's t widens a
    normal one. One item gives no interval. `bounds` are the possible values, by `measure`.
    """
    cells = table.groupby([*by, "item"], sort=False, dropna=False).value.mean()
    groups = cells.dropna().groupby(list(by), sort=False, dropna=False)
    rows = [(*key, len(x), *_mean(x.to_numpy(), seed)) for key, x in groups]
    found = pd.DataFrame(rows, columns=[*by, "items", "value", "low", "high"])
    for measure, ends in (bounds or {}).items():
        own = found.measure == measure
        found.loc[own, ["low", "high"]] = found.loc[own, ["low", "high"]].clip(*ends)
    return found


def _mean(values: np.ndarray, seed: int) -> tuple[float, float, float]:
    n, mean = len(values), float(values.mean())
    if n < 2:
        return mean, np.nan, np.nan
    draws = np.random.default_rng(seed).integers(n, size=(10 * RESAMPLES, n))
    wider = np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.975) / ndtri(0.975)
    low, high = mean + wider * (interval(values[draws].mean(1)) - mean)
    return mean, low, high
