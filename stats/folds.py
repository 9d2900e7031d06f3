"""Folds of whole games. Rounds of one game share their history."""

import numpy as np

FOLDS = 5


def training_sets(games: int, rng: np.random.Generator, *, splits: int = 1) -> np.ndarray:
    """(fold, game): 1 for the games that each fold is fitted to, over some random splits."""
    folds = np.array([rng.permutation(games) % FOLDS for _ in range(splits)])
    return (folds[:, None] != np.arange(FOLDS)[:, None]).reshape(-1, games).astype(float)
