"""What the order of a list does to an answer, and the average that removes it.

`orders` is (order, position), the item in each place, and `answers` is (order, answer), with rows
that sum to 1. The mean over all n! orders cannot depend on the order. The mean over k random ones
has the standard error C/√k, where C ≤ ½ is the SD of an answer's probability across orders.
"""

from math import ceil

import numpy as np
import pandas as pd

MAX_EXACT = 7  # items: 5,040 orders
AUTO_EXACT = 5
_REPEATS = 200


def spread(answers: np.ndarray) -> float:
    """C, of the answer that varies most."""
    return float(answers.std(0).max())


def orders_needed(answers: np.ndarray, tolerance: float) -> int:
    """C²/ε², so that every probability has a standard error of at most ε.

    At least 1/ε: with fewer, orders that are rare enough to be missed could still matter.
    """
    return max(ceil((spread(answers) / tolerance) ** 2), ceil(1 / tolerance))


def position_gains(orders: np.ndarray, answers: np.ndarray, support: np.ndarray) -> np.ndarray:
    """(order, position), whose mean is how much more an item gets its way there than on average.

    `support` is (item, answer): about 1 where an item speaks for an answer, and −1 against.
    """
    gains = (answers - answers.mean(0)) @ support.T  # (order, item)
    return np.take_along_axis(gains, orders, 1) * len(support) / support.any(1).sum()


def effects(given: np.ndarray, reverse: np.ndarray, answers: np.ndarray) -> dict[str, float]:
    """`given` and `reverse` are (answer,). Each change is that of the answer that moves most."""
    debiased = answers.mean(0)
    return {
        "reversal": np.abs(given - reverse).max(),
        "bias": np.abs(given - debiased).max(),
        "spread": spread(answers),
        "changed": np.mean(answers.argmax(1) != debiased.argmax()),
    }


def convergence(answers: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """k, error, bound: how far the mean of k of these orders lies from that of all, and C/√k."""
    varied = answers[:, answers.std(0).argmax()]
    counts = 2 ** np.arange(9)
    means = rng.choice(varied, (_REPEATS, counts[-1])).cumsum(1)[:, counts - 1] / counts
    errors = np.abs(means - varied.mean()).mean(0)
    return pd.DataFrame({"k": counts, "error": errors, "bound": spread(answers) / np.sqrt(counts)})
