"""Directions to intervene on: those that encode a target, those that erase it, and random ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch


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


def rank(directions: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(directions, rtol=1e-5))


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
