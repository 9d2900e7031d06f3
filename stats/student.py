"""Student's intervals, for units that are too few to resample: runs, subjects and folds."""

from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from beliefprobe.stats.estimates import Estimate


def paired(gains: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    """Σ gains / Σ counts over two or more units, with its 95% interval and two-sided test.

    With equal counts this is the paired t-test. A unit that holds most of the counts pulls the
    value toward itself, so its residual is scaled up, and the degrees of freedom go by the
    effective number of units. Gains that do not vary have no t.
    """
    gains, shares = gains[counts > 0] / counts.sum(), counts[counts > 0] / counts.sum()
    value, df = float(gains.sum()), max(1, round(1 / (shares @ shares)) - 1)
    error = float(np.linalg.norm((gains - value * shares) / np.sqrt(1 - shares)))
    reach, t = float(stdtrit(df, 0.975)) * error, value / error if error else None
    p = None if t is None else float(2 * stdtr(df, -abs(t)))
    return {"value": value, "low": value - reach, "high": value + reach, "t": t, "df": df, "p": p}


def jackknife(samples: np.ndarray) -> Estimate:
    """(1 + fold, ...): a statistic of all the data, and then with each fold left out."""
    value, n = samples[0], len(samples) - 1
    reach = stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * samples[1:].var(0)) if n > 1 else np.nan
    return Estimate(value, value - reach, value + reach)


def averages_zero(surprises: np.ndarray) -> bool:
    """Whether independent terms could have a mean of 0, allowing five standard errors."""
    return bool(abs(surprises.sum()) <= 5 * np.sqrt((surprises**2).sum()) + 1e-6)
