"""The likelihood of `Logit`, for logits that are any smooth function of a few parameters.

Derivatives are numerical. So a fit is slower than a `Logit`'s, and its model can be anything.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefprobe.fitting.likelihood.choices import Phase, cross_entropy, curvature
from beliefprobe.fitting.likelihood.logit import PENALTY
from beliefprobe.fitting.likelihood.newton import Quadratic, minimise

_STEP = 1e-5
_TIGHT = 1e-6  # nats


class Parameter(NamedTuple):
    """One without bounds is a weight, and is penalised as a `Logit`'s is."""

    start: float
    low: float = -np.inf
    high: float = np.inf


class Nonlinear:
    """Its parameters are a bias for each answer, and then those that `predict` takes, which gives
    (game, round, answer) logits. `counts` says how often each game counts, as for `Logit`."""

    def __init__(
        self, phase: Phase, predict: Callable[..., np.ndarray], parameters: Sequence[Parameter]
    ) -> None:
        self.phase, self._predict, self.answers = phase, predict, len(phase.target)
        every = [Parameter(0)] * self.answers + list(parameters)
        self.start, self._low, self._high = np.array(every, dtype=float).T
        self._penalty = PENALTY * np.isinf(self._low)

    def losses(self, x: np.ndarray) -> np.ndarray:
        """(row,)."""
        return self._scored(x, self._logits(x))[0]

    def fit(
        self,
        counts: np.ndarray,
        start: np.ndarray,
        *,
        held: Sequence[int] = (),
        loose: bool = False,
    ) -> np.ndarray:
        """The optimum nearest to `start`. Those of the model's parameters that are `held` stay."""
        low, high, at = self._low.copy(), self._high.copy(), np.add(held, self.answers).astype(int)
        low[at] = high[at] = start[at]
        objective = partial(self._objective, counts=counts, free=low < high)
        return minimise(objective, start, (low, high), tolerance=0.5 if loose else _TIGHT).x

    def held_out(self, best: np.ndarray, training: np.ndarray) -> np.ndarray:
        """(row,): each row's loss under a fit to the other folds, which starts from the `best`."""
        losses = [self.losses(self.fit(counts, best, loose=True)) for counts in training]
        return np.average(losses, axis=0, weights=1 - training[:, self.phase.game])

    def refits(self, best: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """(draw, parameter): one Newton step from `best` for each of some counts. The Hessian is
        the true one, as a model that is only roughly right has another than Fisher's."""
        free, ones = (self._low < best) & (best < self._high), np.ones(draws.shape[1])
        nudges = 100 * _STEP * np.eye(len(best))[free]
        ahead, behind = (
            [self._objective(best + s * x, ones, free)[1] for x in nudges] for s in (1, -1)
        )
        hessian = np.subtract(ahead, behind)[:, free] / (200 * _STEP)
        pulls = [self.losses(best + x / 100) - self.losses(best - x / 100) for x in nudges]
        by_game = np.array([np.bincount(self.phase.game, x, len(ones)) for x in pulls]) / (
            2 * _STEP
        )
        samples = np.tile(best, (len(draws), 1))
        samples[:, free] -= (draws - 1) @ by_game.T @ np.linalg.pinv(hessian + hessian.T, 1e-12) * 2
        return samples.clip(self._low, self._high)

    def _logits(self, x: np.ndarray) -> np.ndarray:
        return self._predict(*x[self.answers :])[self.phase.game, self.phase.state - 1].T

    def _scored(self, x: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cross_entropy(self.phase.target, np.add(logits, x[: self.answers, None], order="C"))

    def _objective(self, x: np.ndarray, counts: np.ndarray, free: np.ndarray) -> Quadratic:
        """With Fisher's Hessian."""
        logits, counts = self._logits(x), counts[self.phase.game]
        slopes = np.zeros((len(x) - self.answers, *logits.shape))
        for i in np.flatnonzero(free[self.answers :]):
            slopes[i] = (
                self._logits(x + _STEP * np.eye(len(x))[self.answers + i]) - logits
            ) / _STEP
        losses, policy = self._scored(x, logits)
        residual = (policy - self.phase.target) * counts
        gradient = np.append(residual.sum(1), np.tensordot(slopes, residual))
        return (
            counts @ losses + self._penalty @ x**2,
            gradient + 2 * self._penalty * x,
            curvature(slopes, policy, counts) + np.diag(2 * self._penalty),
        )
