"""Two claims of "Bias by Necessity" about Φ token by token, measured.

Its Lemma 1 says that Φ falls with every position, which is false: the rows [1, 0, 0], [.1, .9, 0]
and [.1, .8, .1] give 1.2, 1.7, 0.1. Its Corollary 1 says that the gap between the first and last
token grows as log n, which holds for uniform attention; a fixed share of attention makes it linear.
"""

import numpy as np
from scipy import stats

SHORTEST = 8  # prefix whose gap is given


def violations(phi: np.ndarray) -> dict[str, float]:
    """The shares of neighbouring tokens, and of all pairs, in which the later one gets more."""
    # Among equals the earlier counts as more, so that a tie is no violation.
    ranks = (-phi.astype(np.float32)).argsort(kind="stable")[::-1].argsort()
    tau = stats.kendalltau(np.arange(len(phi)), ranks).statistic
    return {"neighbours": float((np.diff(ranks) > 0).mean()), "pairs": float((1 + tau) / 2)}


def prefixes(length: int) -> np.ndarray:
    """Lengths a factor √2 apart, which texts of any length have in common."""
    steps = np.arange(int(2 * np.log2(max(length / SHORTEST, 1))) + 1)
    return np.round(SHORTEST * 2 ** (steps / 2)).astype(int)


def growth(gaps: np.ndarray) -> float:
    """The exponent k of gap ∝ n^k over the last three quarters of the text; NaN unless positive."""
    lengths = np.arange(len(gaps) // 4, len(gaps)) + 1
    if (gaps[lengths - 1] <= 0).any():
        return np.nan
    return float(stats.linregress(np.log(lengths), np.log(gaps[lengths - 1])).slope)
