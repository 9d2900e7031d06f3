"""A layer's own principal components, and the beliefs that are decoded from it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from beliefprobe import probes
from beliefprobe.experiments.latents import Latents
from beliefprobe.fitting.protocol import HEADLINE
from beliefprobe.probes.design import Design
from beliefprobe.probes.directions import within
from beliefprobe.probes.tabulation import OWN

POINTS = 1000  # that are kept of each layer


class Geometry:
    """It takes the rows that a probe scores. The round and any fork's button would otherwise be the
    largest components, so each has its mean taken off."""

    def __init__(self, latents: Latents, target: str, components: int, **solving: Any) -> None:
        self._components, self._solving = components, solving
        kept = np.sort(Design.build(latents.games, latents.rounds, seed=solving["seed"]).rows)
        self._rows, self._forks = kept, latents.forks
        self._labels, self._y = latents.labels.iloc[kept], latents.target(target)[kept]
        self._games, self._rounds = latents.games[kept], latents.rounds[kept]
        self._cells = self._rounds * self._forks + kept % self._forks
        whole = self._by_round(self._y)
        self._belief = _as_belief(latents, target, whole)
        self._true, self._corners = self._belief(whole), latents.belief.columns(whole.shape[1])

    def of(self, layer: np.ndarray) -> dict[str, pd.DataFrame]:
        """The tables `layers`, of one row; `components`; and `simplex`, if the latent has one."""
        x, count = within(layer[self._rows], self._cells), self._components
        left, sizes, _ = randomized_svd(
            x, count, n_iter=7, random_state=self._solving["seed"] % 2**32
        )
        scores = left * sizes
        leading, whole = (self._decode(each) for each in (scores, layer[self._rows]))
        summary = {"variance": np.square(sizes).sum() / max(np.square(x).sum(), 1e-300)}
        for name, found in (("r2_components", leading), ("r2", whole)):
            ends = found.layers.loc[0, ["r2", "low", "high"]]
            summary |= dict(zip([name, f"{name}_low", f"{name}_high"], ends, strict=True))
        points = self._labels.assign(**{f"pc{i + 1}": x for i, x in enumerate(scores.T)})
        coloured = self._named("true", self._true) if self._forks == 1 else {}
        tables = {"components": points.assign(**coloured or {"latent": self._y[:, 0]})}
        if self._true is not None:
            decoded = whole.probes[OWN]["y"].predict([layer[self._rows]], self._games, self._rounds)
            beliefs = self._named("belief", self._belief(self._by_round(decoded)))
            answers = self._labels[["game", "round"]].drop_duplicates()
            tables["simplex"] = answers.assign(**beliefs, **self._named("true", self._true))
        return {"layers": pd.DataFrame([summary])} | {k: _thinned(x) for k, x in tables.items()}

    def _decode(self, x: np.ndarray) -> probes.Decoding:
        options: dict[str, Any] = self._solving | {"rounds": self._rounds, "shuffled": False}
        return probes.decode([x], {"y": self._y}, self._games, **options)

    def _by_round(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows) // self._forks, -1)

    def _named(self, prefix: str, beliefs: np.ndarray | None) -> dict[str, np.ndarray]:
        if beliefs is None:
            return {}
        return {f"{prefix}_{name}": x for name, x in zip(self._corners, beliefs.T, strict=True)}


def _as_belief(latents: Latents, target: str, y: np.ndarray) -> Callable[[np.ndarray], Any]:
    """From values of the latent to probabilities, or to None if it stands for none."""
    if y.shape[1] > 1 and (y >= 0).all() and np.allclose(y.sum(1), 1):
        return lambda values: values
    return latents.belief.probabilities if target == HEADLINE else lambda values: None


def _thinned(points: pd.DataFrame) -> pd.DataFrame:
    """The first games, whole."""
    return points[points.game <= points.game.iloc[:POINTS].max()].reset_index(drop=True)
