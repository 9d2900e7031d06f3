"""Nested cross-validation of one layer: whatever is chosen is chosen without the held-out fold.

The inner folds of an outer fold are the other outer folds. Leaving out i and j serves both, so
five folds need 10 + 5 fits, not 20 + 5.

With rounds, targets are scaled to unit variance in each round, one direction is fitted to all of
them, and each round gets a gain of its own. Without that gain, a perfect code for a memory that
grows from round to round would score far below 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from beliefprobe.probes.design import FOLDS, Design
from beliefprobe.probes.ridge import Features


@dataclass(frozen=True)
class HeldOut:
    errors: np.ndarray  # (row, target): squared error on the outer fold
    inner: np.ndarray  # (fold, target): R² on the inner folds, at the chosen penalty


class Nested:
    """A design and its targets, ready to be fitted from any features."""

    def __init__(
        self,
        design: Design,
        targets: Sequence[np.ndarray],
        *,
        alphas: Sequence[float],
        standardise: bool,
        device: torch.device,
    ) -> None:
        """Each target is (row, k), for the design's rows, and gets a penalty of its own."""
        self._design, self._standardise, self._device = design, standardise, device
        widths = [target.shape[1] for target in targets]
        self._y, self._alphas = self._tensor(np.hstack(targets)), self._tensor(np.array(alphas))
        self._owner = self._tensor(np.eye(len(widths)).repeat(widths, axis=0))  # (k, target)
        self._rounds = self._tensor(np.eye(design.round.max() + 1)[design.round])
        self._round = torch.as_tensor(design.round, device=device)

        variation = self._rounds.T @ self._spread(self._rounds)[1]
        self._varies = variation > 1e-20 * self._rounds.T @ (self._y.square() @ self._owner)
        self.varies = self._varies.cpu().numpy()  # (round, target): only these can be scored
        splits = [*combinations(range(FOLDS), 1), *combinations(range(FOLDS), 2)]
        self._scaling = {test: self._scale_without(test) for test in splits}
        # (row, target): the squared error of guessing the training mean. Against the mean of all
        # rows, a probe that knows nothing would score well below 0 in rounds with few games.
        means = [self._scaling[(i,)][0][self._round[rows]] for i, rows in enumerate(design.folds)]
        self.totals = ((self._y - torch.cat(means)).square() @ self._owner).cpu().numpy()

    def fit(self, x: np.ndarray | Tensor) -> HeldOut:
        """`x` is (row, d_model), for the design's rows."""
        folds = self._design.folds
        features = Features(self._tensor(x), folds, self._rounds, standardise=self._standardise)
        # By outer fold: Σ y², Σ y ŷ and Σ ŷ² over its inner predictions. (3, round, alpha, target)
        moments: list[Tensor | int] = [0] * FOLDS
        for pair in combinations(range(FOLDS), 2):
            fits = self._predict(features, pair)
            for fold, outer, (y, guess) in zip(pair, reversed(pair), fits, strict=True):
                moments[outer] += self._moments(y[:, None], guess, self._rounds[folds[fold]])

        errors, inner, owner = [], [], self._owner.argmax(1)
        for fold, rows in enumerate(folds):
            score, best, gain = self._choose(torch.as_tensor(moments[fold]))
            [(y, guess)] = self._predict(features, (fold,))
            guess = (
                guess[:, best[owner], torch.arange(len(owner))] * gain[self._round[rows]][:, owner]
            )
            errors.append((y - guess).square() @ self._owner)
            inner.append(score)
        return HeldOut(torch.cat(errors).cpu().numpy(), torch.stack(inner).cpu().numpy())

    def _predict(self, features: Features, test: tuple[int, ...]) -> list[tuple[Tensor, Tensor]]:
        """For each test fold: targets (row, k) and predictions (row, alpha, k), in the targets'
        own units, about the training mean of their round."""
        mean, scale = (part[self._round] for part in self._scaling[test])
        centred = self._y - mean
        train = [fold for fold in range(FOLDS) if fold not in test]
        guesses = features.predict(train, test, centred / scale, self._alphas)
        rows = [self._design.folds[fold] for fold in test]
        return [(centred[r], g.mul_(scale[r, None])) for r, g in zip(rows, guesses, strict=True)]

    def _moments(self, y: Tensor, guess: Tensor, rounds: Tensor) -> Tensor:
        products = (y * y, y * guess, guess * guess)
        sums = (torch.tensordot(rounds.T, product, 1) @ self._owner for product in products)
        return torch.stack(torch.broadcast_tensors(*sums))

    def _choose(self, moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inner R² and the best penalty's index, by target; and (round, target) gains."""
        yy, cross, square = moments
        gain = torch.ones_like(cross)
        if self._design.rounds is not None:
            gain = (cross / square).nan_to_num(0, 0, 0).clamp(min=0)
        explained = ((2 * gain * cross - gain**2 * square) / yy).nan_to_num(0, 0, 0)
        varies = self._varies[:, None]
        score, best = ((explained * varies).sum(0) / varies.sum(0).clamp(min=1)).max(0)
        return score, best, gain[:, best, torch.arange(len(best))]

    def _scale_without(self, test: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """(round, k): the training rows' mean, and a standard deviation shared within a target."""
        training = self._rounds.clone()
        for fold in test:
            training[self._design.folds[fold]] = 0
        mean, spread = self._spread(training)
        deviation = (training.T @ spread / training.sum(0)[:, None]).sqrt()
        usable = self._varies & (deviation > 0)
        return mean, deviation.where(usable, 1.0) @ self._owner.T

    def _spread(self, rounds: Tensor) -> tuple[Tensor, Tensor]:
        mean = rounds.T @ self._y / rounds.sum(0)[:, None]
        return mean, (self._y - mean[self._round]).square() @ self._owner

    def _tensor(self, values: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(values).to(self._device).double()
