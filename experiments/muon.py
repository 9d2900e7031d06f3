"""Muon (Jordan and others, 2024): momentum, with each matrix's update made nearly orthogonal.

torch's own does that in bfloat16, which takes two thirds of an organism's training on a CPU
without such instructions.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.775, 2.0315  # of Newton and Schulz


class Muon:
    def __init__(self, matrices: Iterable[Tensor]) -> None:
        groups = defaultdict(list)
        for matrix in matrices:
            groups[matrix.shape, matrix.device].append(matrix)
        self._groups = list(groups.values())
        self.momenta = [x[0].new_zeros(len(x), *x[0].shape) for x in self._groups]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for alike, momentum in zip(self._groups, self.momenta, strict=True):
            gradients = torch.stack([x.grad for x in alike if x.grad is not None])
            updates = gradients.lerp(momentum.lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM)
            rows, columns = alike[0].shape
            updates = _orthogonal(updates.mT).mT if rows > columns else _orthogonal(updates)
            for matrix, update in zip(alike, updates, strict=True):
                matrix.sub_(update, alpha=rate * max(1, rows / columns) ** 0.5)


def _orthogonal(x: Tensor) -> Tensor:
    """(matrix, row, column), with no more rows than columns. Singular values end near 1."""
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x
