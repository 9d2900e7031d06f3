"""Means over items, with intervals from resampling them. An item's conditions stay together."""

from collections.abc import Mapping, Sequence

import pandas as pd

from beliefprobe.stats.bootstrap import mean_of_few


def over_items(
    table: pd.DataFrame,
    by: Sequence[str],
    *,
    seed: int,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> pd.DataFrame:
    """From item, value and the columns `by` to `by`, items, value, low, high. NaN is left out.

    One item gives no interval. `bounds` are the possible values, by `measure`.
    """
    cells = table.groupby([*by, "item"], sort=False, dropna=False).value.mean()
    groups = cells.dropna().groupby(list(by), sort=False, dropna=False)
    rows = [(*key, len(x), *mean_of_few(x.to_numpy(), seed)) for key, x in groups]
    found = pd.DataFrame(rows, columns=[*by, "items", "value", "low", "high"])
    for measure, ends in (bounds or {}).items():
        own = found.measure == measure
        found.loc[own, ["low", "high"]] = found.loc[own, ["low", "high"]].clip(*ends)
    return found
