"""Estimates of a direction: von Mises around the prior's mean, the stimulus, or a blend."""

from typing import Any

import numpy as np
from scipy.special import expit, i0e, i1e

from beliefprobe.fitting.switching.strategies import Pullback

# A state that sits on a few equal responses has an unbounded likelihood. This is an SD of 0.6°.
MAX_KAPPA = 1e4
_LOG_KAPPA = np.log([[1e-3], [1.0], [100.0], [MAX_KAPPA]])
_LOOSE = np.transpose([[-4, -0.5, 1, 4], [-15, -5, -2, 3]])


class Angles:
    """Radians from the prior's mean. The parameters are log κ: one a state, or one in all."""

    def __init__(self, stimulus: np.ndarray, response: np.ndarray) -> None:
        self._responded, self._apart = np.isfinite(response).astype(float), 1 - np.cos(stimulus)
        self._cosines = np.nan_to_num(np.cos([response, response - stimulus]))  # (state, trial)

    def ranges(self, *, blending: bool) -> np.ndarray:
        return np.tile(_LOG_KAPPA, 1 if blending else 2)

    def states(self, x: np.ndarray) -> tuple[np.ndarray, Pullback]:
        return self._density(x, self._cosines)[:2]

    def blend(self, x: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """The mean is the direction of the vector (1 − w) + w·e^(iθ)."""
        length = np.sqrt((1 - 2 * w * (1 - w) * self._apart).clip(min=1e-14))
        gap = self._cosines[1] - self._cosines[0]
        cosine = (self._cosines[0] + w * gap) / length
        [values], pull, by_cosine = self._density(x, cosine[None])
        by_w = by_cosine[0] * (gap + cosine * (1 - 2 * w) * self._apart / length) / length
        return values, lambda weights: (pull(weights[None]), weights * by_w)

    def named(self, x: np.ndarray) -> dict[str, Any]:
        names = ["kappa"] if len(x) == 1 else ["kappa_prior", "kappa_evidence"]
        capped = bool(x.max() > np.log(MAX_KAPPA) - 1e-6)
        return dict(zip(names, np.exp(x).tolist(), strict=True)) | {"capped": capped}

    def redundant(self) -> int:
        return 0

    def _density(
        self, x: np.ndarray, cosines: np.ndarray
    ) -> tuple[np.ndarray, Pullback, np.ndarray]:
        """κ cos(y − μ) − log 2πI₀(κ), with a row for each κ. The last is its slope by cos."""
        kappa, normaliser, mean = _von_mises(x)
        values = kappa[:, None] * cosines - normaliser[:, None] * self._responded
        return (
            values,
            lambda by: kappa * (np.vecdot(by, cosines) - mean * (by @ self._responded)),
            kappa,
        )


class LooseAngles(Angles):
    """With two faults that people have, and that a second state would otherwise stand in for:
    the last κ changes with the coherence, and some estimates are blind guesses.

    After the log κ come its slope by the coherence's rank, and the log-odds of a guess.
    """

    def __init__(self, stimulus: np.ndarray, response: np.ndarray, coherence: np.ndarray) -> None:
        super().__init__(stimulus, response)
        levels, self._level = np.unique(coherence, return_inverse=True)
        self._ranks = np.linspace(-1, 1, len(levels)) * (len(levels) > 1)

    def ranges(self, *, blending: bool) -> np.ndarray:
        return np.hstack([super().ranges(blending=blending), _LOOSE])

    def _density(
        self, x: np.ndarray, cosines: np.ndarray
    ) -> tuple[np.ndarray, Pullback, np.ndarray]:
        *logs, slope, odds = x
        tilt = np.outer(np.arange(len(logs)) == len(logs) - 1, self._ranks)  # (row, level)
        parts = _von_mises(np.array(logs)[:, None] + slope * tilt)
        kappa, normaliser, mean, tilt = (part.take(self._level, 1) for part in (*parts, tilt))
        guess = expit(odds)
        aimed = (1 - guess) * np.exp(kappa * cosines - normaliser)
        total = aimed + guess / (2 * np.pi)
        meant = aimed / total * self._responded

        def pull(by: np.ndarray) -> np.ndarray:
            by_log = by * meant * kappa * (cosines - mean)
            by_odds = np.vdot(by, (1 - guess) * self._responded - meant)
            return np.append(by_log.sum(1), [np.vdot(by_log, tilt), by_odds])

        return np.log(total) * self._responded, pull, meant * kappa


def _von_mises(log_kappa: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """κ, log 2πI₀(κ), and the mean cosine."""
    kappa = np.exp(log_kappa)
    return kappa, np.log(2 * np.pi * i0e(kappa)) + kappa, i1e(kappa) / i0e(kappa)
