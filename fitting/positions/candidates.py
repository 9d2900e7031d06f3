"""Let a few candidate answers stand for all that a model might say.

A model spreads its estimate over thousands of numbers. Any fixed list holds the short and round
ones, and the anchor, far beyond their share. So candidates are drawn from the model, and each one's
exact probability is divided by its chance of having been drawn (Horvitz and Thompson). A likely
answer then counts for itself, and a rare one for all the rare ones like it.
"""

import numpy as np


def inclusion(probabilities: np.ndarray, draws: int) -> np.ndarray:
    """(text, candidate) -> (candidate,): the chance of being among `draws` replies to each text."""
    return -np.expm1(draws * np.log1p(-np.minimum(probabilities, 1 - 1e-12)).sum(0))


def thin(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` of the candidates at even steps through their weights, heavy ones for certain.

    Gives each one's chance of being drawn, or 0 if it was not.
    """
    chance = (weights > 0).astype(float)
    if chance.sum() <= count:
        return chance
    certain = np.zeros(len(weights), dtype=bool)
    while True:
        chance = np.where(certain, 1, weights * (count - certain.sum()) / weights[~certain].sum())
        if (chance <= 1).all():
            break
        certain = chance >= 1
    steps = np.floor(np.append(0, chance.cumsum()) + rng.random())
    return np.where(np.diff(steps) > 0, chance, 0)


def by_value(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and (text, candidate) weights summed over each one's spellings."""
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.array([np.bincount(which, row, len(distinct)) for row in weights])
