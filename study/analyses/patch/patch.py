"""`patch`: sweep the layers and sites, and test the subspace that encodes h."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.analysis import Addition, Analysis, Pictures
from beliefprobe.study.common import limits
from beliefprobe.study.common.choosing import several_of
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.tables import records, where
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.counterfactuals import MIN_PAIRS, interchange_pairs
from beliefprobe.tasks.buttons.game import MAX_ROUNDS
from beliefprobe.tasks.buttons.targets import SITES

from . import PatchOptions
from .result import PATCHED, Patches
from .text import describe_patches

if TYPE_CHECKING:
    from beliefprobe.experiments.patching import Cell

_ROW = ["game", "site", "layer", "patch"]


class Patch(Analysis[PatchOptions, Patches]):
    """Half the run's games give the belief subspaces, and the other half the pairs. Sweeps of the
    same pairs add up, so that a narrow one does not overturn the claim."""

    version, place, parts_agree = 2, 60, True  # The first had no lag 0 and no permutation test.

    def prepare(self, run: Run, options: PatchOptions) -> PatchOptions:
        # A subspace comes from stored activations, and a span needs those of every site.
        every = list(PATCHED) if len(run.require_direct().sites()) == len(SITES) else run.sites()
        sites = several_of("site", every if options.sites is None else options.sites, list(PATCHED))
        run.sites(SITES if "span" in sites else sites)
        layers = run.window(options.layers)
        limits.check_count("pairs", options.pairs, MIN_PAIRS, limits.GAMES)
        limits.check_count("lag", options.lag, 0, MAX_ROUNDS)
        if sites == ["decision"] and options.lag == 0:
            raise InputError("At lag 0 no decision follows the changed outcome. Raise --lag.")
        pairs = min(options.pairs, max(MIN_PAIRS, run.settings.games // 2))
        return options.but(sites=sites, layers=layers, pairs=pairs)

    def parts(self, options: PatchOptions) -> list[str]:
        return [
            f"{site} {layer}" for site, layer in product(options.sites or [], options.layers or [])
        ]

    def compute(self, run: Run, options: PatchOptions) -> Addition[Patches]:
        from beliefprobe.experiments import mediation, patching
        from beliefprobe.experiments.directions import subspaces_of

        player = seat(run, reload(run, options), batch_size=options.batch_size)
        seed, layers = run.seed(options.seed), run.window(options.layers)
        swap, odd = not player.transcripts.colours_align(), np.arange(run.settings.games) % 2 == 1
        held_out = run.history.take(np.flatnonzero(odd))
        chosen = interchange_pairs(held_out, options.pairs, lag=options.lag, swap=swap, seed=seed)
        latents = [run.latents(site) for site in run.sites()]
        encoding = partial(
            subspaces_of, latents, run.activations, run.history.games[~odd], seed=seed
        )
        subspaces = encoding(layers)
        # With no fitted memory to predict from, the yardstick is an ideal observer.
        agent = run.agent if run.fitted.identified else replace(run.agent, beta=0, kappa_f=1)
        where_to: dict[str, Any] = {"sites": options.sites, "layers": layers, "seed": seed}
        parts = patching.sweep(player, chosen, agent, subspaces, **where_to)
        swept = _gathered("Patching", parts, len(chosen.rounds))

        def patch_more(games: np.ndarray, cells: Sequence["Cell"]) -> pd.DataFrame:
            some = chosen.take(np.flatnonzero(np.isin(chosen.real.games, games)))
            parts = patching.patch_cells(player, some, agent, subspaces, cells, seed=seed)
            return _gathered("Testing the subspace", parts, len(games))

        def join(stored: Patches | None) -> Patches:
            old = [stored.tables["pairs"], stored.tables["tests"]] if stored else []
            table = pd.concat([*old, swept]).drop_duplicates(_ROW, keep="last", ignore_index=True)
            if added := {*table.layer.dropna()} - {layer for _, layer in subspaces}:
                subspaces.update(encoding(sorted(added)))
            last = run.manifest.subject.layers - 1
            tests = mediation.Mediation(table, patch_more, last_layer=last, seed=seed)
            found = {
                "beta": run.fit["beta"],
                "pairs": len(chosen.rounds),
                "lag": options.lag,
                "seed": seed,
                "method": self.version,
                "pairing": "swap" if swap else "flip",
                "mediation": tests.test({place: x.variance for place, x in subspaces.items()}),
            }
            return Patches.model_validate(found | _slopes(tests.table, last, seed))

        return join

    def sentences(self, result: Patches) -> Iterator[str]:
        return describe_patches(result)

    def figures(self, result: Patches, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)

    def methods(self, result: Patches, run: Run) -> Iterator[str]:
        yield (
            f"Interchange patches were made in {result.pairs:,} pairs of games, of the whole "
            "residual stream and of the subspace that encodes h, beside random subspaces."
        )
        if result.mediation:
            yield (
                f"That subspace was tested against {result.mediation.permutations} that were "
                "fitted to permuted h, each at a place that it chose on separate pairs."
            )


def _gathered(label: str, parts: Iterable[pd.DataFrame], pairs: int) -> pd.DataFrame:
    tables = []
    with progress(label, pairs) as advance:
        for part in parts:
            tables.append(part)
            advance(part.game.nunique())
    return pd.concat(tables, ignore_index=True)


def _slopes(table: pd.DataFrame, last: int, seed: int) -> dict[str, Any]:
    """The result's tables, and what it takes from them."""
    from beliefprobe.experiments.mediation import slopes
    from beliefprobe.experiments.patching import COMPLEMENT, PERMUTED

    of_tests = table.patch.isin([*PERMUTED, COMPLEMENT])
    pairs, place = table[~of_tests].reset_index(drop=True), ["site", "patch", "layer"]
    tables = {
        "pairs": pairs,
        "tests": table[of_tests].reset_index(drop=True),
        "layers": slopes(pairs, place, seed=seed),
        "lags": slopes(pairs, [*place, "lag"], seed=seed),
        "cells": slopes(pairs, [*place, "round"], seed=seed),
    }
    calibration = where(tables["layers"], site="answer", patch="whole", layer=last)
    return {
        "noise": float(np.sqrt(np.square(where(pairs, patch="noise").observed).mean())),
        "text": records(slopes(where(pairs, patch="text"), ["patch"], seed=seed))[0],
        "calibration": next(iter(records(calibration)), None),
        "slopes": records(tables["layers"]),
        "tables": tables,
    }
