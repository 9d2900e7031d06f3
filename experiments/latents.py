"""Where can a belief's latents be read? One site's layers, against the task's baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe import probes
from beliefprobe.errors import InputError
from beliefprobe.fitting.protocol import Belief
from beliefprobe.probes.linear import CrossFitted
from beliefprobe.stats import FOLDS

OwnTarget = Callable[[pd.DataFrame], Any]  # from the table of targets to a value for each row


@dataclass(frozen=True)
class Latents:
    """The latents at one site's readouts. Any layer is (row, d_model), in their order."""

    belief: Belief
    history: Any  # the task's `Episodes`
    site: str

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        return self.belief.targets(self.history, self.site)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return self.belief.task.labels(self.history, self.site)

    @property
    def games(self) -> np.ndarray:
        return self.labels.game.to_numpy()

    @property
    def rounds(self) -> np.ndarray:
        return self.labels["round"].to_numpy()

    @property
    def forks(self) -> int:
        """How many rows a game has after one round."""
        return max(1, len(self.belief.task.forks(self.site)))

    @cached_property
    def baselines(self) -> dict[str, np.ndarray]:
        return self.belief.task.baselines(self.history, self.site)

    def target(self, target: str | OwnTarget) -> np.ndarray:
        if isinstance(target, str):
            whole = self.belief.latent(target, self.history, self.site)
            return self.belief.task.rows(self.history, self.site, whole)
        table = self.belief.table(self.history, self.site)
        rows, values = table.index, target(table)
        if isinstance(values, pd.Series | pd.DataFrame):  # pandas may have put them in any order.
            values = values.set_axis(values.index.get_level_values(-1))
            if not values.index.sort_values().equals(rows):
                raise InputError(
                    "A target of your own must keep the index of the table it is given."
                )
            values = values.sort_index()
        return np.asarray(values)

    def sample(self, x: Any, target: str) -> probes.Sample:
        return probes.Sample(x, self.target(target), self.games, self.rounds)

    def decode(
        self,
        layers: Iterable[np.ndarray],
        targets: Mapping[str, str | OwnTarget],
        *,
        baselines: Mapping[str, np.ndarray] | None = None,
        **options: Any,
    ) -> probes.Decoding:
        """The options are those of `probes.decode`. Any `baselines` join the task's."""
        return probes.decode(
            layers,
            {name: self.target(target) for name, target in targets.items()},
            self.games,
            rounds=self.rounds,
            baselines={**self.baselines, **(baselines or {})},
            contains=self.belief.task.baseline_parts,
            classes=list(filter(self._is_class, targets)),
            **options,
        )

    def fit(self, x: np.ndarray, name: str, target: str | OwnTarget, **options: Any) -> Any:
        """One estimator, from all games."""
        y = self.target(target)
        if self._is_class(name):
            shares = pd.DataFrame(y, columns=list(self.belief.columns(y.shape[1])))
            return probes.Classifier(**options).fit(x, shares, self.games, self.rounds)
        return probes.Probe(**options).fit(x, y, self.games, self.rounds)

    def beliefs(self, h: np.ndarray) -> pd.DataFrame | None:
        """game, round, belief_A..: what each h stands for, in the rounds that have one."""
        if (p := self.belief.probabilities(self._by_round(h))) is None:
            return None
        columns = [f"belief_{name}" for name in self.belief.columns(p.shape[1])]
        table = self.labels[["game", "round"]].drop_duplicates(ignore_index=True)
        return table.join(pd.DataFrame(p, columns=columns)).dropna()

    def twins(
        self,
        probe: CrossFitted,
        layers: Sequence[np.ndarray],
        twins: Any,
        twin_layers: Sequence[np.ndarray],
        *,
        target: str = "h",
        seed: int,
    ) -> dict[str, float] | None:
        """Does a probe tell order twins apart as its target does? None if there are too few.

        Differences are in units of the target's spread in their round. `contrast` is the predicted
        one's mean square, and without any, as at β = 0, there is no slope.
        """
        other, y = replace(self, history=twins), self.target(target)
        own, theirs = (pd.MultiIndex.from_frame(x.labels) for x in (self, other))
        rows = own.get_indexer(theirs)
        before = probe.predict(layers, self.games, self.rounds)[rows]
        decoded = self._by_round(probe.predict(twin_layers, other.games, other.rounds) - before)
        variance = self.forks * pd.DataFrame(y).groupby(self.rounds).var().sum(axis=1)
        spread = np.sqrt(variance[other.rounds[:: self.forks]].to_numpy())[:, None]
        pairs = np.isfinite(decoded).all(1) & (spread[:, 0] > 0)
        if pairs.sum() < 2 * FOLDS:
            return None
        predicted = self._by_round(other.target(target) - y[rows])[pairs] / spread[pairs]
        contrast = float(np.vecdot(predicted, predicted).mean())
        slope = dict.fromkeys(["slope", "low", "high"], np.nan)
        if contrast > 1e-12:
            slope = probes.twin_slope(decoded[pairs] / spread[pairs], predicted, seed=seed)
        return {"pairs": int(pairs.sum()), "contrast": contrast, **slope}

    def _by_round(self, rows: np.ndarray) -> np.ndarray:
        """A round's forks side by side."""
        return rows.reshape(len(rows) // self.forks, -1)

    def _is_class(self, name: str) -> bool:
        return name in self.belief.classes and self.forks == 1
