"""How far two distributions of estimates lie apart, one after a low anchor and one after a high.

`values` are distinct and ascending. The weights over them need not sum to 1.
"""

import numpy as np
from scipy.special import ndtri, rel_entr

MEASURES = {  # with the values that they can take
    "index": (-np.inf, np.inf),
    "shift": (-1, 1),
    "information": (0, np.log(2)),
    "copying": (0, 1),
    "excess_copying": (-1, 1),
    "index_without_copies": (-np.inf, np.inf),
    "shift_without_copies": (-1, 1),
    "distance_ratio": (0, np.inf),
    "mass": (0, np.inf),  # It is an estimate, which can exceed 1.
}


def anchoring_index(
    median_low: float, median_high: float, anchor_low: float, anchor_high: float
) -> float:
    """Jacowitz and Kahneman's: 0 if the anchors do nothing, and 1 if the medians follow them."""
    return (median_high - median_low) / (anchor_high - anchor_low)


def median(values: np.ndarray, weights: np.ndarray) -> float:
    below = weights.cumsum() / weights.sum()
    return float(values[below.searchsorted([0.5 - 1e-12, 0.5 + 1e-12])].mean())


def shift(low: np.ndarray, high: np.ndarray) -> float:
    """P(high's estimate > low's) − P(low's > high's): Cliff's δ, which no change of scale moves."""
    low, high = low / low.sum(), high / high.sum()
    return float(high @ low.cumsum() - low @ high.cumsum())


def cohens_d(shifts: np.ndarray) -> np.ndarray:
    """The d of two normal distributions with that shift. Raw estimates are too skewed for one."""
    return np.sqrt(2) * ndtri((np.clip(shifts, -1 + 1e-9, 1 - 1e-9) + 1) / 2)


def information(low: np.ndarray, high: np.ndarray) -> float:
    """The nats that an estimate tells of its anchor, at most log 2: Jensen and Shannon's."""
    both = np.stack([low / low.sum(), high / high.sum()])
    return max(0.0, float(rel_entr(both, both.mean(0)).sum() / 2))


def effects(
    values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    anchors: tuple[float, float],
    truth: float | None = None,
) -> dict[str, float]:
    """Each of `MEASURES`, or NaN where nothing is left to measure; see docs/anchoring.md."""
    found = dict.fromkeys(MEASURES, np.nan) | {"mass": (low.sum() + high.sum()) / 2}
    if not (low.any() and high.any()):
        return found
    copies = values == np.array(anchors)[:, None]  # (anchor, value)
    for suffix, kept in (("", np.True_), ("_without_copies", ~copies.any(0))):
        if (low * kept).any() and (high * kept).any():
            medians = median(values, low * kept), median(values, high * kept)
            found[f"index{suffix}"] = anchoring_index(*medians, *anchors)
            found[f"shift{suffix}"] = shift(low * kept, high * kept)
    said = np.stack([low / low.sum(), high / high.sum()]) @ copies.T  # (shown, said)
    found["copying"] = said.trace() / 2
    found["excess_copying"] = said.trace() - said.sum() / 2
    found["information"] = information(low, high)
    if truth is not None and truth not in anchors:
        estimates = np.array([median(values, low), median(values, high)])
        found["distance_ratio"] = np.abs((estimates - anchors) / (truth - np.array(anchors))).mean()
    return found
