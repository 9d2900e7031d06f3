"""Solve (G + α I) w = r for many penalties α, at little more than the cost of one.

A rotation commutes with α I. So G is rotated once into a narrow band, in which every penalty is
cheap. An eigendecomposition would do too, but takes several times as long on a CPU: it is bound by
memory, where the rotation is all matrix products.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

_FEW = 2  # penalties, up to which each is quicker factorised alone
_STRIP = 256  # rows of the lower triangle in one product


def ridge_path(gram: Tensor, right: Tensor, alphas: Tensor) -> Tensor:
    """(gram + α I)⁻¹ right for every α. (n, n), (n, k) -> (n, alpha, k)."""
    width = 16 * max(2, round(len(gram) ** 0.5 / 11))  # It trades products against the band's size.
    try:
        # The band takes many small steps, each of which would have to be sent to a GPU.
        if len(alphas) <= _FEW or len(gram) <= 4 * width or not gram.is_cpu:
            return torch.stack([_solve(gram, right, alpha) for alpha in alphas], 1)
        return _through_band(gram, right, alphas, width)
    except torch.linalg.LinAlgError:  # Rounding has made an eigenvalue negative, by more than α.
        values, vectors = torch.linalg.eigh(gram)
        shrunk = (vectors.T @ right)[:, None] / (values.clamp(min=0)[:, None] + alphas)[:, :, None]
        return torch.tensordot(vectors, shrunk, 1)


def _solve(gram: Tensor, right: Tensor, alpha: Tensor) -> Tensor:
    shifted = gram.clone()
    shifted.diagonal().add_(alpha)
    return torch.cholesky_solve(right, torch.linalg.cholesky(shifted))


def _through_band(gram: Tensor, right: Tensor, alphas: Tensor, width: int) -> Tensor:
    band, right, rotations = gram.clone(), right.clone(memory_format=torch.contiguous_format), []
    for start in range(width, len(gram), width):
        rotation = _Rotation.clearing(band[start:, start - width : start])
        rotation.turn_symmetric(band[start:, start:])
        rotation.turn(right[start:])
        rotations.append(rotation)
    weights = _solve_band(band, right, alphas, width)
    for v, t in reversed(rotations):
        _Rotation(v, t.T).turn(weights[-len(v) :].flatten(1))
    return weights


class _Rotation(NamedTuple):
    """Q = I − V T Vᵀ: some Householder reflections at once (Schreiber and Van Loan, 1989)."""

    v: Tensor  # (n, reflection)
    t: Tensor  # (reflection, reflection)

    @classmethod
    def clearing(cls, panel: Tensor) -> "_Rotation":
        """The Q for which Qᵀ panel is upper triangular. That replaces the panel."""
        packed, tau = torch.geqrf(panel)
        panel.copy_(packed.triu())
        v = packed.T[: len(tau)].triu(1).fill_diagonal_(1).T
        overlaps = tau[:, None] * (v.T @ v)
        t = torch.linalg.solve_triangular(overlaps, tau.diag(), upper=True, unitriangular=True)
        return cls(v, t)

    def turn(self, x: Tensor) -> None:
        """x ← Qᵀ x."""
        x.addmm_(self.v, self.t.T @ (self.v.T @ x), alpha=-1)

    def turn_symmetric(self, a: Tensor) -> None:
        """a ← Qᵀ a Q. Only strips of rows up to the diagonal are read or written."""
        # Counted from the end, the strips stay in place as `a` loses its first rows.
        strips = list(pairwise([0, *reversed(range(len(a), 0, -_STRIP))]))
        v, t = self
        av = a.new_zeros(v.T.shape)
        for top, end in strips:
            av[:, top:end].addmm_(v[:end].T, a[top:end, :end].T)
            av[:, :top].addmm_(v[top:end].T, a[top:end, :top])
        y = av.T @ t
        w = y.addmm_(v, t.T @ (v.T @ y), alpha=-0.5)
        left, right = torch.cat([v, w], 1), torch.cat([w, v], 1)
        for top, end in strips:
            a[top:end, :end].addmm_(left[top:end], right[:end].T, alpha=-1)


def _solve_band(band: Tensor, right: Tensor, alphas: Tensor, width: int) -> Tensor:
    """Block elimination down the band and back up, for all penalties at once."""
    steps, carried = [], 0
    for start in range(0, len(band), width):
        rows, after = slice(start, start + width), slice(start + width, start + 2 * width)
        block, below = band[rows, rows], band[after, rows]
        shifted = block + torch.diag_embed(alphas[:, None].expand(-1, len(block)))
        system = torch.cat([shifted, right[rows].expand(len(alphas), -1, -1)], 2) - carried
        lower = torch.linalg.cholesky(system[..., : len(block)])
        sides = torch.cat([below.T.expand(len(alphas), -1, -1), system[..., len(block) :]], 2)
        solved = torch.linalg.solve_triangular(lower, sides, upper=False)
        link, partial = solved.tensor_split([len(below)], 2)
        steps.append((lower, link, partial))
        carried = link.mT @ solved
    found = [right.new_zeros(len(alphas), 0, right.shape[1])]
    for lower, link, partial in reversed(steps):
        rest = partial - link @ found[-1]
        found.append(torch.linalg.solve_triangular(lower.mT, rest, upper=True))
    return torch.cat([x.transpose(0, 1) for x in reversed(found)]).contiguous()
