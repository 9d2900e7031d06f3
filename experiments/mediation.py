"""From patched pairs to slopes, and to the test of whether the answer passes through h's subspace.

A random subspace is no null, as any fitted one lies along what varies most and so beats it. The
subspace of h has to beat each of 19 that were fitted in the same way to permuted h, and that each
chose their own place in the same way. Where h is most of what varies, those lie along h too. Then
the subspace has to carry nearly all that the whole residual does, and its complement little.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.patching import COMPLEMENT, LATER, PATCHES, PERMUTED, Cell
from beliefprobe.stats import Estimate, flatten
from beliefprobe.stats.bootstrap import shared_resamples, with_interval
from beliefprobe.tasks.episodes import MIN_TESTED

Place = tuple[str, int]  # site and layer
Patcher = Callable[[np.ndarray, Sequence[Cell]], pd.DataFrame]  # from games and cells to rows
_CELL = list(Cell._fields)
_MIN_FOR_INTERVAL = 5
_LEAST_CHANGE = 0.01  # of the typical predicted one. Less has no slope, as after lag 0 at β = 1.
_GATHERED = 0.05  # the whole residual's slope, beyond which the evidence has reached a token
_DOMINANT = 0.5  # of the variance
_MINOR = 0.25  # of an effect


def slopes(table: pd.DataFrame, by: list[str], *, seed: int) -> pd.DataFrame:
    """For each group of rows: pairs, and the slope of observed on predicted with its interval."""
    groups = table.groupby(by).size().rename("pairs").reset_index()
    samples = _slopes(table, by, seed).to_numpy()
    known, ends = ~np.isnan(samples[0]), np.full((3, len(groups)), np.nan)
    ends[:, known] = with_interval(samples[:, known])
    ends[1:, groups.pairs < _MIN_FOR_INTERVAL] = np.nan
    return groups.assign(slope=ends[0], low=ends[1], high=ends[2])


def _slopes(table: pd.DataFrame, by: list[str], seed: int) -> pd.DataFrame:
    """(1 + sample, group). The groups share their resamples of games, so differences are paired."""
    groups, games = table.groupby(by), pd.factorize(table.game, sort=True)[0]
    group = groups.ngroup().to_numpy(float)  # NaN for a row without a site or layer
    rows, sums = ~np.isnan(group), np.zeros((3, games.max() + 1, groups.ngroups))
    terms = (table.observed * table.predicted, table.predicted**2, np.ones(len(table)))
    for total, term in zip(sums, terms, strict=True):
        np.add.at(total, (games[rows], group[rows].astype(int)), np.asarray(term)[rows])
    cross, square, count = shared_resamples(games.max() + 1, seed) @ sums
    square[square <= count * _LEAST_CHANGE**2 * terms[1].mean()] = np.nan
    return pd.DataFrame(cross / square, columns=groups.size().index)


def _estimate(samples: np.ndarray | pd.Series) -> Estimate:
    return Estimate(*map(float, with_interval(np.asarray(samples))))


def agreement(table: pd.DataFrame, *, seed: int) -> Estimate:
    """How much of the counterfactuals' own effects the predictions explain, at their best scale."""
    rows = table[table.patch == "text"].sort_values("game")
    terms = [rows.observed * rows.predicted, rows.observed**2, rows.predicted**2]
    cross, observed, predicted = np.array(terms) @ shared_resamples(len(rows), seed).T
    return _estimate(cross**2 / (observed * predicted).clip(min=1e-300))


def keeping(table: pd.DataFrame, *, seed: int) -> dict[str, Any] | None:
    """Is the belief kept as the evidence arrives, or looked up when it is asked for?

    `share` is the part of a changed round's effect that the answer reads from the later rounds'
    tokens. It is None unless enough pairs have such rounds, and the change has an effect there.
    """
    games = table.game[table.patch == LATER]
    rows = table[table.game.isin(games) & table.patch.isin([LATER, "text"])]
    if len(games) < 2 * _MIN_FOR_INTERVAL:
        return None
    samples = _slopes(rows, ["patch"], seed)
    if samples.iloc[0].isna().any() or not with_interval(samples.text.to_numpy())[1] > _GATHERED:
        return None
    share = _estimate(samples[LATER] / samples.text)
    sides = {"kept": share.low > 1 - _MINOR, "looked up": max(-share.low, share.high) < _MINOR}
    sides["both"] = share.low > _MINOR and share.high < 1 - _MINOR
    verdict = next((name for name, shown in sides.items() if shown), None)
    return {"pairs": len(games), "verdict": verdict, **flatten({"share": share})}


class Mediation:
    """Half the pairs choose a place before the last layer, and the other half measure it.

    `table` holds a sweep's rows, and gains those that the tests need from `patch`.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        patch: Patcher,
        *,
        last_layer: int,
        answer_site: str = "answer",
        seed: int,
    ) -> None:
        self._answer_site = answer_site
        self.table, self._patch, self._last_layer, self._seed = table, patch, last_layer, seed
        games = table.sort_values(["lag", "game"]).game.unique()  # So both halves have every lag.
        self._choosing, self._measuring = games[::2], games[1::2]

    def test(self, variances: Mapping[Place, float]) -> dict[str, Any] | None:
        """`variances` is the share that h explains at each place. None with too few pairs."""
        rows = self._rows(self._choosing)
        # The decision token has no lag 0, so its slopes are of another mix. The span includes it.
        early = rows.layer.lt(self._last_layer).fillna(False)
        swept = rows[early & rows.patch.isin(PATCHES) & (rows.site != "decision")]
        if self.table.game.nunique() < MIN_TESTED or swept.empty:
            return None
        chosen = slopes(swept, _CELL, seed=self._seed)
        own = chosen[chosen.patch == "subspace"].set_index(["site", "layer"]).slope
        # Only at the answer token must the evidence have been gathered. Whether it has is judged
        # from the whole residual, which favours none of the subspaces.
        gathered = chosen.query(
            "site == @self._answer_site and patch == 'whole' and low > @_GATHERED"
        )
        places = [x for x in own.index if gathered.empty or x[0] == self._answer_site]
        dominant = [x for x in own.index if x[0] != "span" and variances[x] > _DOMINANT]
        found = self._against_permuted(places)
        if not dominant:
            return found | {"dominant": None}
        best = own[dominant].idxmax()
        return found | {"dominant": self._against_complement(best) | {"variance": variances[best]}}

    def _against_permuted(self, places: Sequence[Place]) -> dict[str, Any]:
        patches = ["subspace", *PERMUTED]
        cells = [Cell(*place, patch) for place, patch in product(places, patches)]
        tried = self._measure(self._choosing, cells).iloc[0]
        own, *nulls = (
            Cell(*tried.xs(x, level="patch", drop_level=False).idxmax()) for x in patches
        )
        random, shuffled = (own._replace(patch=x) for x in ("random", "shuffled"))
        held = self._measure(self._measuring, [own, random, shuffled, *nulls])
        permuted = held[nulls].max(axis=1)
        samples = {
            "subspace": held[own],
            "random": held[random],
            "shuffled": held[shuffled],
            "permuted": permuted,
            "lead": held[own] - held[random],
            "specific": held[own] - held[shuffled],
            "margin": held[own] - permuted,
        }
        unbeaten = int((held[nulls].iloc[0] >= held[own].iloc[0]).sum())
        counts = {"places": len(places), "permutations": len(nulls)}
        return self._result(own[:2], samples) | counts | {"p": (1 + unbeaten) / len(patches)}

    def _against_complement(self, place: Place) -> dict[str, Any]:
        """The subspace's and the complement's slopes are shares of the whole residual's."""
        cells = [Cell(*place, patch) for patch in ("whole", "subspace", COMPLEMENT)]
        held = self._measure(self._measuring, cells)
        whole, own, rest = (held[cell] for cell in cells)
        size = whole.clip(lower=1e-6)
        return self._result(place, {"whole": whole, "share": own / size, "rest": rest / size})

    def _result(self, place: Place, samples: Mapping[str, pd.Series]) -> dict[str, Any]:
        (site, layer), rows = place, self._rows(self._measuring)
        own = rows.query("site == @site and layer == @layer and patch == 'subspace'")
        lags = slopes(own, ["lag"], seed=self._seed).astype(object)
        estimates = {name: _estimate(x) for name, x in samples.items()}
        return {
            "site": site,
            "layer": int(layer),
            "pairs": len(self._measuring),
            **flatten(estimates),
            "lags": lags.where(lags.notna(), None).to_dict("records"),
        }

    def _measure(self, games: np.ndarray, cells: Sequence[Cell]) -> pd.DataFrame:
        """(1 + sample, cell): their slopes in these games, patched now if they have not been."""
        known = set(self._rows(games)[_CELL].itertuples(index=False, name=None))
        if missing := [cell for cell in cells if cell not in known]:
            new = self._patch(games, missing)
            self.table = pd.concat([self.table, new[new.site.notna()]], ignore_index=True)
        return _slopes(self._rows(games), _CELL, self._seed)[cells]

    def _rows(self, games: np.ndarray) -> pd.DataFrame:
        return self.table[self.table.game.isin(games)]
