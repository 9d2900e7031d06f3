"""A value with its interval."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN where the data set no bound."""

    value: float
    low: float
    high: float

    def within(self, least: float, most: float) -> Self:
        """An unbiased estimate can stray past what is possible."""
        return type(self)(*np.clip(self, least, most))


def flatten(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    """For JSON: NAME and NAME_interval, both None where there is no estimate."""
    flat: dict[str, Any] = {}
    for name, x in estimates.items():
        ends = [x.low, x.high] if x and not np.isnan(x.low) else None
        flat |= {name: x and x.value, f"{name}_interval": ends}
    return flat
