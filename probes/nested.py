"""Nested cross-validation of one layer: whatever is chosen is chosen without the held-out fold.

The inner folds of an outer fold are the other outer folds. Leaving out i and j serves both, so
five folds need 10 + 5 fits, not 20 + 5.

With rounds, targets are scaled to unit variance in each round, one direction is fitted to all of
them, and each round gets a gain of its own. Without that gain, a perfect code for a memory that
grows from round to round would score far below 1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beliefprobe.errors import InputError
from beliefprobe.probes.cores import side_by_side
from beliefprobe.probes.design import Design
from beliefprobe.probes.inputs import pick_device
from beliefprobe.probes.linear import Linear
from beliefprobe.probes.ridge import Features, Solution
from beliefprobe.stats import FOLDS

ALPHAS = tuple(np.logspace(-2, 6, 13).tolist())


@dataclass(frozen=True)
class HeldOut:
    errors: np.ndarray  # (row, target): squared error on the outer fold
    largest: np.ndarray  # (row, target): the column that was predicted to be the target's largest
    inner: np.ndarray  # (fold, target): R² on the inner folds, at the chosen penalty
    probes: list[Linear]  # by fold: the probe that never saw it, for all targets' columns


class Nested:
    """A design and its targets, ready to be fitted from any features."""

    def __init__(
        self,
        design: Design,
        targets: Sequence[np.ndarray],
        *,
        alphas: Sequence[float] = ALPHAS,
        standardise: bool = True,
        device: str | torch.device = "auto",
    ) -> None:
        """Each target is (row, k), for the design's rows, and gets a penalty of its own."""
        if not (len(alphas) and min(alphas) > 0):
            raise InputError("alphas must be positive.")
        self.design, self._standardise, self._device = design, standardise, pick_device(device)
        self._has_gains = design.rounds is not None
        widths = [target.shape[1] for target in targets]
        self.columns = [slice(*pair) for pair in pairwise(np.cumsum([0, *widths]).tolist())]
        self._y, self._alphas = self._tensor(np.hstack(targets)), self._tensor(np.array(alphas))
        self._owner = self._tensor(np.eye(len(widths)).repeat(widths, axis=0))  # (k, target)
        self._rounds = self._tensor(np.eye(design.round.max() + 1)[design.round])
        self._round = torch.as_tensor(design.round, device=self._device)

        variation = self._rounds.T @ self._spread(self._rounds)[1]
        self._varies = variation > 1e-20 * self._rounds.T @ (self._y.square() @ self._owner)
        self.varies = self._varies.cpu().numpy()  # (round, target): only these can be scored
        splits = [test for size in range(3) for test in combinations(range(FOLDS), size)]
        self._scaling = {test: self._scale_without(test) for test in splits}
        # (row, target): the squared error of guessing the training mean. Against the mean of all
        # rows, a probe that knows nothing would score well below 0 in rounds with few games.
        means = [self._scaling[(i,)][0][self._round[rows]] for i, rows in enumerate(design.folds)]
        self.totals = ((self._y - torch.cat(means)).square() @ self._owner).cpu().numpy()

    def fit(self, x: np.ndarray | Tensor) -> HeldOut:
        """`x` is (row, d_model), for the design's rows."""
        features = self._features(x)
        # By outer fold: Σ y², Σ y ŷ and Σ ŷ² over its inner predictions. (3, round, alpha, target)
        moments: list[Tensor | int] = [0] * FOLDS
        pairs = list(combinations(range(FOLDS), 2))
        for pair, both in zip(pairs, self._each(self._validate, features, pairs), strict=True):
            for outer, found in zip(reversed(pair), both, strict=True):
                moments[outer] += found
        folds = self._each(self._hold_out, features, list(enumerate(moments)))
        errors, largest, inner, probes = zip(*folds, strict=True)
        return HeldOut(_array(*errors), _array(*largest), _array(*inner), list(probes))

    def final(self, x: np.ndarray | Tensor) -> Linear:
        """One probe from all rows, with its penalty and gains chosen on the five folds."""
        features = self._features(x)
        moments = self._each(self._validate, features, list(combinations(range(FOLDS), 1)))
        _, best, gain = self._choose(torch.stack([found for [found] in moments]).sum(0))
        return self._linear(features, (), self._solve(features, (), best), gain)

    def _features(self, x: np.ndarray | Tensor) -> Features:
        x, folds = torch.as_tensor(x, device=self._device), self.design.folds
        return Features(x, folds, self._rounds, standardise=self._standardise)

    def _each(self, step: Callable[..., Any], features: Features, of: list[Any]) -> list[Any]:
        return side_by_side(partial(step, features), of, self._device, each_bytes=features.scratch)

    def _hold_out(
        self, features: Features, inner: tuple[int, Tensor | int]
    ) -> tuple[Tensor, Tensor, Tensor, Linear]:
        """One outer fold's part of `HeldOut`, from its number and its inner moments."""
        fold, moments = inner
        score, best, gain = self._choose(torch.as_tensor(moments))
        (scaled, probe), rows = self._predict(features, fold, best, gain), self.design.folds[fold]
        mean, scale = (part[self._round[rows]] for part in self._scaling[(fold,)])
        gains = (gain @ self._owner.T)[self._round[rows]]
        guess = mean + scale * gains * scaled
        errors = (self._y[rows] - guess).square() @ self._owner
        largest = torch.stack([guess[:, own].argmax(1) for own in self.columns], 1)
        return errors, largest, score[None], probe

    def _predict(
        self, features: Features, fold: int, best: Tensor, gain: Tensor
    ) -> tuple[Tensor, Any]:
        """One outer fold's scaled targets, (row, k), and the probe that never saw it."""
        solution = self._solve(features, (fold,), best)
        probe = self._linear(features, (fold,), solution, gain)
        return features.predict(solution, fold)[:, 0], probe

    def _guesses(self, features: Features, test: tuple[int, ...]) -> Iterator[Tensor]:
        """Each test fold's scaled targets, (row, alpha, k), from a fit without any of them."""
        solution = self._solve(features, test)
        return (features.predict(solution, fold) for fold in test)

    def _solve(
        self, features: Features, test: tuple[int, ...], best: Tensor | None = None
    ) -> Solution:
        """Without the `test` folds, for scaled targets: at every penalty, or at each one's best."""
        mean, scale = (part[self._round] for part in self._scaling[test])
        train = [fold for fold in range(FOLDS) if fold not in test]
        if best is None:
            return features.solve(train, (self._y - mean) / scale, self._alphas)
        used, which = best.unique(return_inverse=True)
        solution = features.solve(train, (self._y - mean) / scale, self._alphas[used])
        chosen = which[self._owner.argmax(1)][None, None]
        return Solution(*(part.take_along_dim(chosen, 1) for part in solution))

    def _validate(self, features: Features, test: tuple[int, ...]) -> list[Tensor]:
        """Each test fold's moments, in the targets' own units, about their training means."""
        moments = []
        for fold, scaled in zip(test, self._guesses(features, test), strict=True):
            rows = self.design.folds[fold]
            mean, scale = (part[self._round[rows], None] for part in self._scaling[test])
            guess = scaled.mul_(scale)
            moments.append(self._moments(self._y[rows, None] - mean, guess, self._rounds[rows]))
        return moments

    def _linear(
        self, features: Features, test: tuple[int, ...], solution: Solution, gain: Tensor
    ) -> Linear:
        (mean, scale), (weights, offsets) = self._scaling[test], (x[:, 0] for x in solution)
        gain = scale * (gain @ self._owner.T)
        intercept = mean - gain * (features.origin @ weights + offsets)
        return Linear(_array(weights), _array(gain), _array(intercept), self.design.rounds)

    def _moments(self, y: Tensor, guess: Tensor, rounds: Tensor) -> Tensor:
        products = (y * y, y * guess, guess * guess)
        sums = (torch.tensordot(rounds.T, product, 1) @ self._owner for product in products)
        return torch.stack(torch.broadcast_tensors(*sums))

    def _choose(self, moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inner R² and the best penalty's index, by target; and (round, target) gains."""
        yy, cross, square = moments
        gain = torch.ones_like(cross)
        if self._has_gains:
            gain = (cross / square).nan_to_num(0, 0, 0).clamp(min=0)
        explained = ((2 * gain * cross - gain**2 * square) / yy).nan_to_num(0, 0, 0)
        varies = self._varies[:, None]
        score, best = ((explained * varies).sum(0) / varies.sum(0).clamp(min=1)).max(0)
        return score, best, gain[:, best, torch.arange(len(best))]

    def _scale_without(self, test: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """(round, k): the training rows' mean, and a standard deviation shared within a target."""
        training = self._rounds.clone()
        for fold in test:
            training[self.design.folds[fold]] = 0
        mean, spread = self._spread(training)
        deviation = (training.T @ spread / training.sum(0)[:, None]).sqrt()
        usable = self._varies & (deviation > 0)
        return mean, deviation.where(usable, 1.0) @ self._owner.T

    def _spread(self, rounds: Tensor) -> tuple[Tensor, Tensor]:
        mean = rounds.T @ self._y / rounds.sum(0)[:, None]
        return mean, (self._y - mean[self._round]).square() @ self._owner

    def _tensor(self, values: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(values).to(self._device).double()


def _array(*parts: Tensor) -> np.ndarray:
    return torch.cat(parts).cpu().numpy()
