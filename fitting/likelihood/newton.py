"""Newton's method within bounds.

scipy's Newton methods take no bounds, or spend longer on a step than a likelihood takes here. They
also stop on the size of the gradient, which says little when a weight is weakly determined.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Quadratic = tuple[float, np.ndarray, np.ndarray]  # a loss, its gradient and its Hessian
_LONGEST_STEP, _TRUSTED_STEP, _SHORTEST_STEP = 5.0, 0.3, 1e-10
_MAX_STEPS = 500


class Optimum(NamedTuple):
    x: np.ndarray
    loss: float


def minimise(
    objective: Callable[[np.ndarray], Quadratic],
    x: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    *,
    tolerance: float,
    known: Quadratic | None = None,
) -> Optimum:
    """Go downhill from x until the loss has less than `tolerance` left to fall.

    `known` is the objective at x, if the caller has it. Its Hessian need only be close.
    """
    (low, high), (loss, gradient, hessian) = bounds, known or objective(x)
    for _ in range(_MAX_STEPS):
        free = ~((x <= low) & (gradient >= 0) | (x >= high) & (gradient <= 0))
        step = np.zeros_like(x)
        step[free] = _downhill(gradient[free], hessian[np.ix_(free, free)])
        expected, length = -gradient @ step / 2, np.abs(step).max()
        if expected < tolerance and length**2 < min(tolerance, _TRUSTED_STEP**2):
            # A last step this short needs no checking.
            return Optimum((x + step).clip(low, high), loss - expected)

        step *= min(1, _LONGEST_STEP / length)
        while not (tried := objective(moved := (x + step).clip(low, high)))[0] < loss:
            step /= 4
            if np.abs(step).max() < _SHORTEST_STEP:
                return Optimum(x, loss)
        x, (loss, gradient, hessian) = moved, tried
        if expected < tolerance:
            break
    return Optimum(x, loss)


def _downhill(gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Newton's step, turned round in any direction where it would climb to a maximum."""
    scale = np.sqrt(np.abs(hessian.diagonal()).clip(min=1e-9))  # A growing trace can be 1e15.
    curvatures, axes = np.linalg.eigh(hessian / scale / scale[:, None])
    return -axes @ (gradient / scale @ axes / np.abs(curvatures).clip(min=1e-12)) / scale
