"""Fitted probes as values: one linear map, and the five of a cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Linear:
    """ŷ = (x @ weights) · gain[round] + intercept[round]."""

    weights: np.ndarray  # (d_model, k)
    gain: np.ndarray  # (round, k)
    intercept: np.ndarray  # (round, k)
    rounds: np.ndarray | None  # those that it was fitted on; None if it treats all rows alike

    def __call__(self, x: np.ndarray, rounds: np.ndarray | None = None) -> np.ndarray:
        """(row, d_model) -> (row, k). NaN in a round that it was not fitted on."""
        at = (
            np.zeros(len(x), int)
            if self.rounds is None
            else pd.Index(self.rounds).get_indexer(rounds)
        )
        return np.where(
            at[:, None] < 0, np.nan, x @ self.weights * self.gain[at] + self.intercept[at]
        )

    def only(self, columns: slice) -> Self:
        parts = ("weights", "gain", "intercept")
        return replace(self, **{name: vars(self)[name][:, columns] for name in parts})


@dataclass(frozen=True)
class CrossFitted:
    """For each fold, a layer and a probe that were chosen and fitted without it."""

    fold: pd.Series  # by game
    layers: list[int]
    probes: list[Linear]

    def predict(self, x: Sequence[Any], groups: np.ndarray, rounds: Any = None) -> np.ndarray:
        """Held-out predictions from `x[layer]`, for rows of the same games or of their twins.

        NaN for a game or a round that the probes have not met.
        """
        fold = self.fold.reindex(groups).to_numpy()
        guesses = np.full((len(groups), self.probes[0].weights.shape[1]), np.nan)
        for layer in set(self.layers):
            features = np.asarray(x[layer])
            for i in np.flatnonzero(np.equal(self.layers, layer)).tolist():
                rows = fold == i
                guesses[rows] = self.probes[i](
                    features[rows], None if rounds is None else rounds[rows]
                )
        return guesses
