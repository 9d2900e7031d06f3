"""What the games of any task have in common, and how some are picked to be changed."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.stats import stream

MIN_PAIRS, MIN_TESTED = 5, 20  # pairs of games: for any patch, and for a test that rests on patches


class NoPairsError(InputError):
    """These games offer nothing to patch."""


class Episodes(Protocol):
    """Some games as arrays. Column t of a `round` axis is round t + 1."""

    @property
    def games(self) -> np.ndarray:
        """(game,): their numbers."""

    @property
    def rounds(self) -> np.ndarray:
        """(game,): their lengths."""

    @property
    def shown(self) -> np.ndarray:
        """(game, round): whether the round has an observation."""

    @property
    def asked(self) -> np.ndarray:
        """(game, round): whether an answer was read after it."""

    @property
    def answer_probs(self) -> np.ndarray:
        """(game, round, answer): the softmax of that answer's logits."""

    def take(self, games: Sequence[int] | np.ndarray) -> Self:
        """A copy of some of the games, by their index."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self: ...


class Pairs(NamedTuple):
    """Games and their counterfactuals, which agree after one round and end there or soon after."""

    real: Any  # `Episodes`
    other: Any
    rounds: np.ndarray  # (game,): that round

    @property
    def lags(self) -> np.ndarray:
        """(game,): how many more rounds are played before the question."""
        return self.real.rounds - self.rounds

    def change(self, real: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Two of (game, round, ...) -> (game, ...): how much more `other` has at the question."""
        return (other - real)[np.arange(len(self.rounds)), self.real.rounds - 1]

    def take(self, pairs: np.ndarray) -> "Pairs":
        return Pairs(self.real.take(pairs), self.other.take(pairs), self.rounds[pairs])


def hashed(*facts: np.ndarray) -> str:
    return hashlib.sha256(np.concatenate(facts).astype("<i8").tobytes()).hexdigest()[:16]


def flip_places(history: Episodes, per_game: int, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The index and column of up to `per_game` random outcomes of each game. More add to fewer."""
    shown = history.shown
    draws = [stream(seed, "flips", n).random(shown.shape[1]) for n in history.games]
    rank = np.where(shown, draws, np.inf).argsort(1).argsort(1)
    games, columns = np.nonzero(shown & (rank < per_game))
    return games, columns


def along_flips(flips: Episodes, columns: np.ndarray, **values: np.ndarray) -> pd.DataFrame:
    """game, flipped and round for each answer after a flip, and `values` of (flip, round)."""
    flip, asked = np.nonzero(flips.asked)
    places = {"game": flips.games[flip], "flipped": columns[flip] + 1, "round": asked + 1}
    return pd.DataFrame(places | {name: x[flip, asked] for name, x in values.items()})


def pair_places(
    history: Episodes, usable: np.ndarray, count: int, lags: range, *, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For up to `count` games: the index, a `usable` column to change, and the round to end with.

    The lags are spread evenly, as a pooled slope depends on their mix; and then the rounds are.
    """
    ends = np.arange(usable.shape[1])[:, None] + 1 + np.array(lags)[: usable.shape[1]]
    possible = usable[..., None] & (ends <= history.rounds[:, None, None])  # (game, round, lag)
    rng, offered = stream(seed, "interchange pairs"), np.flatnonzero(possible.any((1, 2)))
    if len(offered) < MIN_PAIRS:
        raise NoPairsError(
            f"Patching needs {MIN_PAIRS} held-out games with an outcome to change; there are "
            f"{len(offered)}."
        )
    games = np.sort(rng.permutation(offered)[:count])
    columns, lag = _spread(possible[games], rng)
    return games, columns, ends[columns, lag]


def _spread(possible: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(game, round, lag) -> each game's round and lag: the rarest so far of those it can take."""
    taken, cells = np.zeros(possible.shape[1:]), np.zeros((2, len(possible)), dtype=int)
    for i in np.argsort(possible.sum((1, 2)), kind="stable"):  # Those with the least choice first.
        crowding = len(possible) * taken.sum(0) + taken.sum(1, keepdims=True)
        crowding = np.where(possible[i], crowding + rng.random(taken.shape), np.inf)
        cells[:, i] = cell = np.unravel_index(crowding.argmin(), taken.shape)
        taken[cell] += 1
    return cells[0], cells[1]
