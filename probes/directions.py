"""Directions to intervene on: those that encode a target, those that erase it, and random ones."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

_SAMPLES = 48


class Eraser(NamedTuple):
    """x − (x − centre) readoutsᵀ directions; without readouts, an orthogonal projection."""

    directions: np.ndarray  # (rank, d_model)
    readouts: np.ndarray | None
    centre: np.ndarray


def encoding_directions(x: np.ndarray, y: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """(k, d_model): how the activations move with each column of y, within rounds.

    A probe's weights would not do: they mostly cancel noise, and the model never moves along them.
    """
    return np.linalg.pinv(_within(y, rounds), rtol=1e-8) @ _within(x, rounds)


class Subspace(NamedTuple):
    directions: np.ndarray  # (k, d_model)
    usual: np.ndarray  # (sample, d_model): drawn with the activations' own covariance

    @classmethod
    def encoding(cls, x: np.ndarray, y: np.ndarray, rounds: np.ndarray, *, seed: int) -> Self:
        mixtures = np.random.default_rng(seed).normal(size=(_SAMPLES, len(x)))
        usual = (mixtures @ _within(x, rounds)).astype(np.float32)
        return cls(encoding_directions(x, y, rounds), usual)

    def random(self, rng: np.random.Generator) -> np.ndarray:
        """An isotropic one of equal rank. It holds next to none of the variance."""
        return rng.normal(size=(self._rank(), self.directions.shape[1]))

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """One that is distributed as a shuffled target's would be: along what varies most."""
        return rng.normal(size=(self._rank(), len(self.usual))) @ self.usual

    def _rank(self) -> int:
        return int(np.linalg.matrix_rank(self.directions, rtol=1e-5))


def leace(x: np.ndarray, y: np.ndarray, rounds: np.ndarray) -> Eraser:
    """The least change to x after which no linear probe reads y (Belrose and others, 2023).

    Each round of y is scaled to unit variance, as it is for a probe.
    """
    try:
        from concept_erasure import LeaceEraser
    except ModuleNotFoundError as error:
        raise ValueError("LEACE needs an extra: pip install '.[erase]'.") from error
    y = _within(y, rounds)
    spread = pd.Series(np.square(y).mean(1)).groupby(rounds).transform("mean").to_numpy() ** 0.5
    scaled = y / np.where(spread > 0, spread, 1)[:, None]
    # Its limit on the variance would trade some of the erasure away.
    fitted = LeaceEraser.fit(
        torch.tensor(x).double(), torch.tensor(scaled), constrain_cov_trace=False
    )
    kept = fitted.proj_left.any(0)
    return Eraser(fitted.proj_left.T[kept].numpy(), fitted.proj_right[kept].numpy(), x.mean(0))


def random_like(eraser: Eraser, rng: np.random.Generator) -> Eraser:
    """Erases a random subspace of the same rank, and keeps the mean too."""
    return Eraser(rng.normal(size=eraser.directions.shape), None, eraser.centre)


def _within(values: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(values, dtype=float)
    return (table - table.groupby(rounds).transform("mean")).to_numpy()
