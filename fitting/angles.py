"""Estimates of a direction: von Mises around the prior's mean, the stimulus, or a blend."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import i0e, i1e

from beliefprobe.fitting.chain import Chain
from beliefprobe.fitting.strategies import Pullback, Trials
from beliefprobe.fitting.switching import Switching

# A state that sits on a few equal responses has an unbounded likelihood. This is an SD of 0.6°.
MAX_KAPPA = 1e4
_LOG_KAPPA = np.log([[1e-3], [1.0], [100.0], [MAX_KAPPA]])


class Angles:
    """Radians from the prior's mean. The parameters are log κ: one a state, or one in all."""

    def __init__(self, stimulus: np.ndarray, response: np.ndarray) -> None:
        self._responded, self._apart = np.isfinite(response).astype(float), 1 - np.cos(stimulus)
        self._cosines = np.nan_to_num(np.cos([response, response - stimulus]))  # (state, trial)

    def ranges(self, *, blending: bool) -> np.ndarray:
        return np.tile(_LOG_KAPPA, 1 if blending else 2)

    def states(self, x: np.ndarray) -> tuple[np.ndarray, Pullback]:
        return self._von_mises(x, self._cosines)

    def blend(self, x: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """The mean is the direction of the vector (1 − w) + w·e^(iθ)."""
        length = np.sqrt((1 - 2 * w * (1 - w) * self._apart).clip(min=1e-14))
        gap = self._cosines[1] - self._cosines[0]
        cosine = (self._cosines[0] + w * gap) / length
        [values], pull = self._von_mises(x, cosine[None])
        by_w = np.exp(x) * (gap + cosine * (1 - 2 * w) * self._apart / length) / length
        return values, lambda weights: (pull(weights[None]), weights * by_w)

    def named(self, x: np.ndarray) -> dict[str, Any]:
        names = ["kappa"] if len(x) == 1 else ["kappa_prior", "kappa_evidence"]
        capped = bool(x.max() > np.log(MAX_KAPPA) - 1e-6)
        return dict(zip(names, np.exp(x).tolist(), strict=True)) | {"capped": capped}

    def redundant(self) -> int:
        return 0

    def _von_mises(self, x: np.ndarray, cosines: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """κ cos(y − μ) − log 2πI₀(κ), with a row for each κ."""
        kappa = np.exp(x)
        normaliser, mean = np.log(2 * np.pi * i0e(kappa)) + kappa, i1e(kappa) / i0e(kappa)
        values = kappa[:, None] * cosines - normaliser[:, None] * self._responded
        return values, lambda by: kappa * (np.vecdot(by, cosines) - mean * (by @ self._responded))


def switching_in_estimates(
    rows: pd.DataFrame, *, seed: int = 0
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary; and each trial's session, run, number and posterior of the `evidence` state."""
    found = Switching.of(angle_trials(rows), seed=seed)
    return found.summary(), rows[["session", "run", "trial"]].assign(evidence=found.posterior)


def angle_trials(rows: pd.DataFrame) -> Trials:
    """From one subject's table, as `read_estimates` gives it."""
    stimulus, response = (np.radians(rows[x].to_numpy()) for x in ("stimulus", "response"))
    return Trials(
        Chain(rows.groupby(["session", "run"], sort=False).ngroup().to_numpy()),
        Angles(stimulus, response),
        {"coherence": rows.coherence.to_numpy(), "distance": np.abs(stimulus)},
        responded=np.isfinite(response),
        even_start=True,
    )
