"""The encoded kernel: how far each earlier observation moves a layer, and in which direction.

Within round t, the activations are regressed on the inputs of rounds 1..t, beside nuisance
regressors. With B[s] the coefficients of round s,

    G[s, s'] = <B[s], B[s']> / d_model

for whitened inputs and standardised activations. Its diagonal is the share of the layer's variance
that each round explains. Plain estimates of it are biased up by their own noise, so each game's
part in B is multiplied only with coefficients that were fitted without that game (the leave-out
estimator of Kline, Saggio and Sølvsten, "Leave-out estimation of variance components").

An accumulator keeps all rounds along the same directions, so its G has rank one. A layer that
stores each round apart has a diagonal G, and decodes every β equally well.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.probes.design import TooFewGamesError
from beliefprobe.probes.inputs import labels, matrix
from beliefprobe.probes.kernels import MAX_MISFIT, Kernel, kept_rows
from beliefprobe.stats import Estimate, jackknife

Code = Literal[
    "nothing", "last observation", "separate rounds", "counts", "accumulator", "undetermined"
]
_SPARE = 0.25  # of a round's rows, and at least 10, must be left over by its regressors


@dataclass(frozen=True)
class Encoded:
    kernel: Kernel
    variance: Estimate  # of the layer, explained by the inputs
    earlier: Estimate  # the share of that which is due to rounds before the last
    rank_one: Estimate  # the share of it that lies along G's first eigenvector
    alignment: Estimate  # the cosine between the coefficients of neighbouring rounds

    @property
    def code(self) -> Code:
        """What the layer holds of its inputs. Each name but the first needs whole intervals."""
        if not self.variance.low > 0.01:
            return "nothing"
        if not self.earlier.low > 0.02:
            return "last observation" if self.earlier.high < 0.05 else "undetermined"
        if self.alignment.high < 0.5 and self.rank_one.high < 0.9:
            return "separate rounds"
        if min(self.alignment.low, self.rank_one.low) > 0.5:
            leak = self.kernel.leak()
            if leak.low > 0.05 or leak.high < -0.05 or self.kernel.misfit() > MAX_MISFIT:
                return "accumulator"
            if leak.low > -0.1 and leak.high < 0.1:
                return "counts"
        return "undetermined"


class Encoder:
    """The regressions of some rows, ready for any layer."""

    def __init__(
        self,
        inputs: np.ndarray,
        groups: np.ndarray,
        rounds: np.ndarray,
        *,
        nuisance: np.ndarray | None = None,
        seed: int = 0,
    ) -> None:
        """`inputs` and `nuisance` are (row, position, feature); a row sees positions 1..round."""
        groups, rounds = labels(groups, rounds)
        for name, x in (("inputs", inputs), ("nuisance", nuisance)):
            if x is not None and (x.ndim != 3 or len(x) != len(rounds) or x.shape[1] < max(rounds)):
                raise InputError(f"{name} must be (row, position, feature), up to the last round.")
        self._rounds, self._kept = rounds, kept_rows(groups, seed=seed)
        self._inputs = _whitened(inputs, np.arange(inputs.shape[1]) < rounds[:, None])
        self._nuisance = inputs[..., :0] if nuisance is None else nuisance
        whole = (self._regression(t, self._kept[0]) for t in range(2, rounds.max() + 1))
        self._whole = [regression for regression in whole if regression.usable]
        if not self._whole:
            raise TooFewGamesError("No round has enough varied games for the encoded kernel.")

    def measure(self, x: np.ndarray, *, intervals: bool = True) -> Encoded:
        """`x` is (row, d_model). Without `intervals`, which take 20 refits, their ends are NaN."""
        x = self._standardised(matrix("x", x, len(self._rounds)))
        size = self._whole[-1].round
        kept = self._kept if intervals else self._kept[:1]
        grams = np.zeros((len(kept), size, size, size))  # (1 + sample, round, lag, lag)
        weights, games = np.zeros((size, size)), np.zeros(size, dtype=int)
        for whole in self._whole:
            t = whole.round
            regressions = [whole, *(self._regression(t, rows) for rows in kept[1:])]
            grams[:, t - 1, :t, :t] = [each.gram(x)[::-1, ::-1] for each in regressions]
            # A product of two noisy coefficients has a variance that falls as 1 / spare².
            weights[t - 1, :t], games[:t] = whole.spare**2, np.maximum(games[:t], len(whole.rows))
        return _summarise(grams, weights, games)

    def _regression(self, round: int, kept: np.ndarray) -> "_Regression":
        rows = np.flatnonzero(kept & (self._rounds == round))
        return _Regression(rows, self._inputs[rows, :round], self._nuisance[rows, :round])

    def _standardised(self, x: np.ndarray) -> np.ndarray:
        """About each round's mean. Raw norms would be those of a few massive features."""
        x, used = x - x[0], np.concatenate([regression.rows for regression in self._whole])
        for regression in self._whole:
            x[regression.rows] -= x[regression.rows].mean(0)
        spread = x[used].std(0)
        return x / np.where(spread > 0, spread, np.inf)


class _Regression:
    def __init__(self, rows: np.ndarray, inputs: np.ndarray, nuisance: np.ndarray) -> None:
        self.rows, (n, self.round, self._features) = rows, inputs.shape
        others = _basis(np.hstack([np.ones((n, 1)), *nuisance.swapaxes(0, 1)]))
        own = np.hstack(list(inputs.swapaxes(0, 1)))
        own = own - others @ (others.T @ own)
        u, s, vt = _svd(own)
        self._solve, self._basis = (vt.T / s) @ u.T, np.hstack([others, u])
        self.spare = n - self._basis.shape[1]
        self.usable = len(s) == own.shape[1] > 0 and self.spare >= max(10, _SPARE * n)

    def gram(self, x: np.ndarray) -> np.ndarray:
        """(position, position)."""
        x = x[self.rows]
        coefficients = self._solve @ x
        noise = np.vecdot(x, x - self._basis @ (self._basis.T @ x))
        # A row that alone decides a coefficient cannot be left out: it gets the mean noise.
        free = 1 - np.vecdot(self._basis, self._basis)
        noise = np.where(free > 1e-6, noise / free.clip(min=1e-6), noise.sum() / self.spare)
        gram = coefficients @ coefficients.T - (self._solve * noise) @ self._solve.T
        return np.einsum("sfuf->su", gram.reshape(2 * (self.round, self._features))) / x.shape[1]


def _summarise(grams: np.ndarray, weights: np.ndarray, games: np.ndarray) -> Encoded:
    """Ratios are of sums over rounds, since a single round's would be too noisy."""
    gains, by_round = grams.diagonal(axis1=2, axis2=3), weights[:, 0] / weights[:, 0].sum()
    total, has_next = gains.sum(2) @ by_round, weights[:, 1:] > 0
    later, earlier = ((x * has_next).sum(2) @ by_round for x in (gains[..., :-1], gains[..., 1:]))
    neighbours = grams.diagonal(1, axis1=2, axis2=3).sum(2) @ by_round
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN, where there is nothing to share
        return Encoded(
            kernel=Kernel(gains, np.broadcast_to(weights, gains.shape), games, power=2),
            variance=jackknife(total).within(0, 1),
            earlier=jackknife(earlier / total).within(0, 1),
            rank_one=jackknife(np.linalg.eigvalsh(grams)[..., -1] @ by_round / total).within(0, 1),
            alignment=jackknife(neighbours / np.sqrt(later * earlier)).within(-1, 1),
        )


def _whitened(inputs: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """So that a coefficient's norm is the effect of a typical input, at any position."""
    _, s, vt = _svd(inputs[seen] - inputs[seen].mean(0))
    return inputs @ vt.T / s * np.sqrt(seen.sum())


def _basis(x: np.ndarray) -> np.ndarray:
    return _svd(x)[0]


def _svd(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Without the directions that hold only rounding."""
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    rank = int((s > max(1e-8 * s.max(initial=0), 1e-10)).sum())
    return u[:, :rank], s[:rank], vt[:rank]
