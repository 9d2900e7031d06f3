"""Which rows a sweep uses, in which folds; and the same rows with their games swapped."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError, check_seed
from beliefprobe.stats import FOLDS, stream

FIRST_ROUND = 3  # Earlier prefixes repeat across games, so held-out rows would not be new.


class TooFewGamesError(InputError):
    """No round has enough games to fill the folds."""


@dataclass(frozen=True)
class Design:
    rows: np.ndarray  # (row,): indices into the caller's arrays, sorted by fold
    folds: list[slice]  # of those rows
    group: np.ndarray  # (row,): from 0
    round: np.ndarray  # (row,): from 0, an index into `rounds`
    rounds: np.ndarray | None  # the rounds that are scored; None if all rows are scored as one

    @classmethod
    def build(
        cls,
        groups: np.ndarray,
        rounds: np.ndarray | None,
        *,
        first_round: int = FIRST_ROUND,
        seed: int = 0,
        fold: np.ndarray | None = None,
    ) -> Self:
        """Keep the rounds, from `first_round` on, that have two games for every fold."""
        group = pd.factorize(groups, sort=True)[0]
        fold = assign_folds(groups, seed=seed) if fold is None else fold
        labels = np.full(len(group), first_round) if rounds is None else rounds
        games = pd.Series(group).groupby([labels, fold]).nunique().unstack(fill_value=0)
        enough = (games.sum(axis=1) >= 2 * FOLDS) & ((games > 0).sum(axis=1) == FOLDS)
        kept = games.index[enough & (games.index >= first_round)].to_numpy()
        if not len(kept):
            where = "" if rounds is None else f" that reach round {first_round}"
            raise TooFewGamesError(f"A probe needs at least {2 * FOLDS} games{where}.")
        rows = np.flatnonzero(np.isin(labels, kept))
        rows = rows[np.argsort(fold[rows], kind="stable")]
        edges = np.searchsorted(fold[rows], np.arange(FOLDS + 1)).tolist()
        return cls(
            rows=rows,
            folds=[slice(*pair) for pair in pairwise(edges)],
            group=pd.factorize(group[rows], sort=True)[0],
            round=np.searchsorted(kept, labels[rows]),
            rounds=None if rounds is None else kept,
        )

    @property
    def fold(self) -> np.ndarray:
        """(row,)."""
        return np.arange(FOLDS).repeat([rows.stop - rows.start for rows in self.folds])


def assign_folds(groups: np.ndarray, *, seed: int = 0) -> np.ndarray:
    """(row,): each row's fold. Rounds of one game share their history, so games stay whole."""
    check_seed(seed)
    return by_length(groups, np.random.default_rng(seed)) % FOLDS


def other_games(groups: np.ndarray, rounds: np.ndarray | None, *, seed: int = 0) -> np.ndarray:
    """(row,): the same round's row in another game of about the same length.

    A game keeps one partner throughout, so shuffled targets run on from round to round as real
    ones do. Shuffling single rows would make too easy a baseline.
    """
    rows = pd.DataFrame({"rank": by_length(groups, stream(seed, "other games"))})
    rows["round"] = 0 if rounds is None else rounds
    rows["repeat"] = rows.groupby(["rank", "round"]).cumcount()
    partner = rows.index.to_numpy(copy=True)
    for same in rows.sort_values("rank").groupby(["round", "repeat"]).groups.values():
        partner[same] = np.roll(same, 1)
    return partner


def by_length(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(row,): the place of each row's game, longest first, with ties in random order.

    Dealing games out in this order gives every fold its share of the late rounds.
    """
    group = pd.factorize(groups, sort=True)[0]
    lengths = np.bincount(group)
    return np.lexsort([rng.random(len(lengths)), -lengths]).argsort()[group]
