"""Directions to intervene on: those that encode a target, those that erase it, and random ones."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from beliefprobe.errors import as_input_error
from beliefprobe.probes.design import other_games

PERMUTATIONS = 19  # The fewest that can give p = 0.05.


class Eraser(NamedTuple):
    """x − (x − centre) readoutsᵀ directions; without readouts, an orthogonal projection."""

    directions: np.ndarray  # (rank, d_model)
    readouts: np.ndarray | None
    centre: np.ndarray


def encoding_directions(x: np.ndarray, y: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """(k, d_model): how the activations move with each column of y, within rounds.

    A probe's weights would not do: they mostly cancel noise, and the model never moves along them.
    """
    return np.linalg.pinv(within(y, rounds), rtol=1e-8) @ x  # That centres x as well.


class Subspace(NamedTuple):
    directions: np.ndarray  # (k, d_model)
    permuted: np.ndarray  # (permutation, k, d_model): fitted in the same way to other games' y
    variance: float  # the share of the activations' variance within rounds that y explains

    @classmethod
    def encoding(
        cls, x: np.ndarray, y: np.ndarray, rounds: np.ndarray, games: np.ndarray, *, seed: int
    ) -> Self:
        """Whole games swap their y, as a permutation of single rows would make an easier null."""
        x, y = within(x, rounds), scaled(y, rounds)
        seeds = np.random.SeedSequence(seed).generate_state(PERMUTATIONS).tolist()
        targets = [y, *(y[other_games(games, rounds, seed=each)] for each in seeds)]
        fits = np.array([encoding_directions(x, each, rounds) for each in targets], np.float32)
        unexplained = np.square(x - y @ fits[0]).sum() / max(np.square(x).sum(), 1e-300)
        return cls(fits[0], fits[1:], float(1 - unexplained) if x.any() else 0.0)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The span of several sites' subspaces. Its variance is that of the weakest."""
        directions, permuted, variances = zip(*parts, strict=True)
        return cls(np.vstack(directions), np.hstack(permuted), min(variances))

    def random(self, rng: np.random.Generator) -> np.ndarray:
        """An isotropic one of equal rank. It holds next to none of the variance."""
        rank = np.linalg.matrix_rank(self.directions, rtol=1e-5)
        return rng.normal(size=(rank, self.directions.shape[1]))


def leace(x: np.ndarray, y: np.ndarray, rounds: np.ndarray) -> Eraser:
    """The least change to x after which no linear probe reads y (Belrose and others, 2023)."""
    with as_input_error("LEACE needs an extra: pip install '.[erase]'.", ModuleNotFoundError):
        from concept_erasure import LeaceEraser
    # Its limit on the variance would trade some of the erasure away.
    fitted = LeaceEraser.fit(
        torch.tensor(x).double(), torch.tensor(scaled(y, rounds)), constrain_cov_trace=False
    )
    kept = fitted.proj_left.any(0)
    return Eraser(fitted.proj_left.T[kept].numpy(), fitted.proj_right[kept].numpy(), x.mean(0))


def random_like(eraser: Eraser, rng: np.random.Generator) -> Eraser:
    """Erases a random subspace of the same rank, and keeps the mean too."""
    return Eraser(rng.normal(size=eraser.directions.shape), None, eraser.centre)


def scaled(y: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """To unit variance in each round, as for a probe. Else the rounds with the largest y, which
    may have few games, would decide alone."""
    y = within(y, rounds)
    spread = pd.Series(np.square(y).mean(1)).groupby(rounds).transform("mean").to_numpy() ** 0.5
    return y / np.where(spread > 0, spread, 1)[:, None]


def within(values: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(values, dtype=float)
    return (table - table.groupby(rounds).transform("mean")).to_numpy()
