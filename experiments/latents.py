"""Where can the cognitive model's latents be read? One site's layers, against the baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from beliefprobe import probes
from beliefprobe.errors import InputError
from beliefprobe.probes.linear import CrossFitted
from beliefprobe.stats import FOLDS
from beliefprobe.tasks import Agent, Game, History
from beliefprobe.tasks.buttons.targets import (
    NESTED_BASELINES,
    Site,
    baseline_features,
    latents,
    readouts,
    target_table,
)

OwnTarget = Callable[[pd.DataFrame], Any]  # from the table of targets to a value for each row
_CLASSES = {"map"}


@dataclass(frozen=True)
class Latents:
    """The latents at one site's readouts. Any layer is (row, d_model), in their order."""

    history: History
    game: Game
    agent: Agent
    site: Site

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        return latents(self.history, self.game, self.agent, self.site)

    @cached_property
    def games(self) -> np.ndarray:
        return self.history.games[np.nonzero(readouts(self.history, self.site))[0]]

    @cached_property
    def rounds(self) -> np.ndarray:
        return np.nonzero(readouts(self.history, self.site))[1] + 1

    def target(self, target: str | OwnTarget) -> np.ndarray:
        if isinstance(target, str):
            return self.values[target]
        table = target_table(self.history, self.game, self.agent, self.site)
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
        return probes.Sample(x, self.values[target], self.games, self.rounds)

    def decode(
        self,
        layers: Iterable[np.ndarray],
        targets: Mapping[str, str | OwnTarget],
        *,
        baselines: Mapping[str, np.ndarray] | None = None,
        **options: Any,
    ) -> probes.Decoding:
        """The options are those of `probes.decode`. Any `baselines` join the usual ones."""
        return probes.decode(
            layers,
            {name: self.target(target) for name, target in targets.items()},
            self.games,
            rounds=self.rounds,
            baselines={**baseline_features(self.history, self.site), **(baselines or {})},
            contains=NESTED_BASELINES,
            classes=_CLASSES & set(targets),
            **options,
        )

    def fit(self, x: np.ndarray, name: str, target: str | OwnTarget, **options: Any) -> Any:
        """One estimator, from all games."""
        y = self.target(target)
        if name in _CLASSES:
            shares = pd.DataFrame(y, columns=list(self.game.letters))
            return probes.Classifier(**options).fit(x, shares, self.games, self.rounds)
        return probes.Probe(**options).fit(x, y, self.games, self.rounds)

    def beliefs(self, h: np.ndarray, *, kappa: float) -> pd.DataFrame:
        """game, round, belief_A..: softmax(κh), for the rows that have an h."""
        columns = [f"belief_{letter}" for letter in self.game.letters]
        table = pd.DataFrame({"game": self.games, "round": self.rounds})
        return table.join(pd.DataFrame(softmax(kappa * h, -1), columns=columns)).dropna()

    def twins(
        self,
        probe: CrossFitted,
        layers: Sequence[np.ndarray],
        twins: History,
        twin_layers: Sequence[np.ndarray],
        *,
        seed: int,
    ) -> dict[str, float] | None:
        """Does a probe for h tell order twins apart as the fitted memory does? None if too few.

        Differences are in units of h's spread in their round. `contrast` is the predicted one's
        mean square, and without any, as at β = 0, there is no slope.
        """
        other, h = Latents(twins, self.game, self.agent, self.site), self.values["h"]
        rows = pd.MultiIndex.from_arrays([self.games, self.rounds]).get_indexer(
            pd.MultiIndex.from_arrays([other.games, other.rounds])
        )
        own = probe.predict(layers, self.games, self.rounds)[rows]
        decoded = probe.predict(twin_layers, other.games, other.rounds) - own
        pairs = np.isfinite(decoded).all(1)
        if pairs.sum() < 2 * FOLDS:
            return None
        variance = pd.DataFrame(h).groupby(self.rounds).var().sum(axis=1)
        spread = np.sqrt(variance[other.rounds[pairs]].to_numpy())[:, None]
        predicted = (other.values["h"] - h[rows])[pairs] / spread
        contrast = float(np.vecdot(predicted, predicted).mean())
        slope = dict.fromkeys(["slope", "low", "high"], np.nan)
        if contrast > 1e-12:
            slope = probes.twin_slope(decoded[pairs] / spread, predicted, seed=seed)
        return {"pairs": int(pairs.sum()), "contrast": contrast, **slope}
