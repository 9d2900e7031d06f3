"""Ridge regression for many training sets, penalties and targets, from few decompositions.

Each fold's Gram matrix is computed once and training sets add theirs up. One decomposition
then serves every penalty and every target. Each round has an intercept of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from beliefprobe.probes.cores import side_by_side
from beliefprobe.probes.penalties import ridge_path


class Solution(NamedTuple):
    """Predicts (x − origin) @ weights − offsets[round]."""

    weights: Tensor  # (d_model, alpha, k)
    offsets: Tensor  # (round, alpha, k)


class Features:
    """One layer's activations, in float64, with rows sorted by fold."""

    def __init__(self, x: Tensor, folds: Sequence[slice], rounds: Tensor, *, standardise: bool):
        """`rounds` is one-hot: (row, round)."""
        # Any shift cancels below. This one keeps a huge constant feature from drowning the sums.
        self.origin = x[0].to(torch.float64, copy=True)
        self._x = x.to(torch.float64, copy=True).sub_(self.origin)
        self._folds, self._rounds, self._standardise = folds, rounds, standardise
        self._sums = side_by_side(lambda r: _product(rounds[r].T, self._x[r]), folds, x.device)
        tall = [self._x[rows] for rows in folds if len(x) >= x.shape[1]]
        self._grams = side_by_side(_gram, tall, x.device)
        self.scratch = max(1, 3 * 8 * min(x.shape) * x.shape[1])  # bytes that a `solve` takes

    def solve(self, train: Sequence[int], y: Tensor, alphas: Tensor) -> Solution:
        """`y` is (row, k), and has mean zero within each round of the `train` folds."""
        rows = [self._folds[fold] for fold in train]
        counts = torch.cat([self._rounds[r] for r in rows]).sum(0)
        sums = torch.stack([self._sums[fold] for fold in train]).sum(0)
        means = sums / counts[:, None]
        n = int(counts.sum())
        if n >= self._x.shape[1]:
            gram = -sums.T @ means
            for fold in train:
                gram += self._grams[fold]
            scale = self._scale(gram.diagonal(), sums, means, n)
            cross = torch.stack([_product(y[r].T, self._x[r]) for r in rows]).sum(0).T
            weights = ridge_path(gram.mul_(scale).mul_(scale.T), scale * cross, alphas)
        else:  # The dual form decomposes rows × rows instead.
            z = torch.cat([self._x[r] - self._rounds[r] @ means for r in rows])
            scale = self._scale(z.square().sum(0), sums, means, n)
            z *= scale.T
            dual = ridge_path(_gram(z.T), torch.cat([y[r] for r in rows]), alphas)
            weights = torch.tensordot(z.T, dual, 1)
        weights = scale[:, :, None] * weights
        return Solution(weights, torch.tensordot(means, weights, 1))

    def predict(self, solution: Solution, fold: int) -> Tensor:
        """(row, alpha, k)."""
        rows, (weights, offsets) = self._folds[fold], (part.flatten(1) for part in solution)
        flat = (self._rounds[rows] @ -offsets).add_(_product(weights.T, self._x[rows].T).T)
        return flat.unflatten(1, solution.weights.shape[1:])

    def _scale(self, squares: Tensor, sums: Tensor, means: Tensor, n: int) -> Tensor:
        """(d_model, 1): one over each feature's standard deviation, and 0 if it is constant."""
        varies = squares > 1e-11 * (sums * means).sum(0)  # Below that lies only rounding.
        scale = (squares / n).rsqrt() if self._standardise else torch.ones_like(squares)
        return scale.where(varies, 0.0)[:, None]


def _gram(x: Tensor) -> Tensor:
    return _product(x.T, x)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """On a CPU, numpy is up to twice as fast if `a` has few rows or the product is symmetric."""
    return torch.from_numpy(a.numpy() @ b.numpy()) if a.is_cpu else a @ b
