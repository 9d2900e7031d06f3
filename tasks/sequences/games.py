"""Games of symbols as arrays. They carry their ideal observer's latents, so that a stored run can
be analysed without the code of its task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Sequences:
    """Column t of a `round` axis is round t + 1. What lies beyond a game's end means nothing."""

    games: np.ndarray  # (game,)
    rounds: np.ndarray  # (game,)
    seen: np.ndarray  # (game, round): each symbol's index
    asked: np.ndarray  # (game, round)
    answer_probs: np.ndarray  # (game, round, answer): the model's, or NaN
    ideal: np.ndarray  # (game, round, answer): the observer's probabilities
    latents: np.ndarray  # (game, round, column): the observer's latents, side by side

    @property
    def played(self) -> np.ndarray:
        return np.arange(self.seen.shape[1]) < self.rounds[:, None]

    shown = played

    def take(self, games: Sequence[int] | np.ndarray) -> Self:
        return type(self)(**{name: values[games] for name, values in vars(self).items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            **{name: np.concatenate([vars(x)[name] for x in parts]) for name in vars(parts[0])}
        )

    def unanswered(self, asked: np.ndarray) -> Self:
        blank = np.full_like(self.answer_probs, np.nan)
        return replace(self, asked=self.asked & asked, answer_probs=blank)

    def to_table(self, columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
        """A row for each round. `columns` names those of each field that has several."""
        games, rounds = at = np.nonzero(self.played)
        table = {"game": self.games[games], "round": rounds + 1, "symbol": self.seen[at]}
        for field, names in columns.items():
            table |= dict(zip(names, vars(self)[field][at].T, strict=True))
        return pd.DataFrame(table)

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, columns: Mapping[str, Sequence[str]], width: int
    ) -> Self:
        games, index, rounds = np.unique(table.game, return_inverse=True, return_counts=True)

        def spread(values: np.ndarray, empty: float) -> np.ndarray:
            whole = np.full((len(games), width, *values.shape[1:]), empty)
            whole[index, table["round"].to_numpy() - 1] = values
            return whole

        wide = {field: spread(table[x].to_numpy(), np.nan) for field, x in columns.items()}
        asked = np.isfinite(wide["answer_probs"]).all(-1)
        return cls(games, rounds, spread(table.symbol.to_numpy(), 0), asked, **wide)
