"""`patch`: sweep the layers and sites, and test the subspace that encodes a latent."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Addition, Analysis, Pictures
from beliefprobe.study.common import limits
from beliefprobe.study.common.choosing import several_of, window
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.record import exact
from beliefprobe.study.common.tables import records, where
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.run import HOOKS, Run, hook_named
from beliefprobe.study.store.stored import analysis_folders
from beliefprobe.tasks.buttons.game import MAX_ROUNDS
from beliefprobe.tasks.episodes import MIN_PAIRS, NoPairsError

from . import PatchOptions
from .result import Patches
from .text import describe_inner, describe_patches

if TYPE_CHECKING:
    from beliefprobe.experiments.patching import Cell

USED = 0.1  # of the predicted change
_STRONGEST = 3  # at a site
_ROW = ["game", "site", "layer", "patch"]


class Patch(Analysis[PatchOptions, Patches]):
    """Half the run's games give the belief subspaces, and the other half the pairs. Sweeps of the
    same pairs add up, so that a narrow one does not overturn the claim."""

    # The first had no lag 0 and no permutation test, and the second no patch of later rounds.
    version, place, parts_agree = 3, 60, True

    def prepare(self, run: Run, options: PatchOptions) -> PatchOptions:
        # A subspace comes from stored activations, and a span needs those of every site.
        task, stored, hook = run.require_direct().task, run.sites(), hook_named(options.hook)
        inner = hook != HOOKS[0]
        every = task.patch_sites if inner or len(stored) == len(task.sites) else stored
        sites = several_of(
            "site", every if options.sites is None else options.sites, task.patch_sites
        )
        if inner:
            depth = run.manifest.subject.layers
            layers = window(
                "layer", range(depth) if options.layers is None else options.layers, depth
            )
        else:
            run.sites(task.sites if "span" in sites else sites)
            layers = run.window(options.layers)
        limits.check_count("pairs", options.pairs, MIN_PAIRS, limits.GAMES)
        limits.check_count("lag", options.lag, task.least_lag, MAX_ROUNDS)
        if sites == ["decision"] and options.lag == 0:
            raise InputError("At lag 0 no decision follows the changed outcome. Raise --lag.")
        pairs = min(options.pairs, max(MIN_PAIRS, run.settings.games // 2))
        return options.but(
            hook=hook, sites=sites, layers=layers, pairs=pairs, target=run.target(options.target)
        )

    def folder(self, run: Run, options: PatchOptions) -> str:
        return run.folder_for(Patches.folder, options.hook, options.target)

    def parts(self, options: PatchOptions) -> list[str]:
        return [
            f"{site} {layer}" for site, layer in product(options.sites or [], options.layers or [])
        ]

    def compute(self, run: Run, options: PatchOptions) -> Addition[Patches]:
        from beliefprobe.experiments import expectations, mediation, patching
        from beliefprobe.experiments.directions import subspaces_of

        player = seat(run, reload(run, options), batch_size=options.batch_size)
        seed, task, hook = run.seed(options.seed), run.task, options.hook
        layers, inner = list(map(int, options.layers or [])), hook != HOOKS[0]
        player.engine.anatomy.taps(hook)
        (training, held_out), swap = run.halves, not player.aligned
        chosen = task.pairs(held_out, options.pairs, lag=options.lag, swap=swap, seed=seed)
        latents, target = [run.latents(site) for site in run.sites()], options.target
        encoding = partial(subspaces_of, latents, run.activations, training.games, target=target)
        subspaces = {} if inner else encoding(layers, seed=seed)
        change = expectations.expected_change(run.belief, chosen, target, training)
        if target != "h" and not change.any():
            raise NoPairsError(f"The latent {target} predicts no change in any pair of games.")
        along, predicted = expectations.predictions(task, chosen, change)

        def patch(
            label: str, games: np.ndarray, cells: Sequence["Cell"], **more: Any
        ) -> pd.DataFrame:
            at, tables = np.flatnonzero(np.isin(chosen.real.games, games)), []
            with progress(label, len(at)) as advance:
                some = chosen.take(at)
                for part in patching.patch_cells(player, some, subspaces, cells, seed=seed, **more):
                    tables.append(expectations.scored(part, some, along[at], predicted[at]))
                    advance(tables[-1].game.nunique())
            return pd.concat(tables, ignore_index=True)

        cells = patching.grid(options.sites or [], layers)
        if inner:
            heads = player.engine.anatomy.heads if hook == "z" else 0
            cells = patching.part_grid(options.sites or [], layers, heads)
        # Off the tree, a layer may keep the belief in a recurrent state, which no patch reaches.
        later = run.manifest.execution.path == "tree" and not inner
        swept = patch("Patching", chosen.real.games, cells, hook=hook, later=later)

        def test(table: pd.DataFrame) -> tuple[dict[str, Any] | None, pd.DataFrame]:
            if added := {*table.layer.dropna()} - {layer for _, layer in subspaces}:
                subspaces.update(encoding(sorted(added), seed=seed))
            tests = mediation.Mediation(
                table,
                partial(patch, "Testing the subspace"),
                last_layer=run.manifest.subject.layers - 1,
                answer_site=task.answer_site,
                seed=seed,
            )
            return tests.test({place: x.variance for place, x in subspaces.items()}), tests.table

        def join(stored: Patches | None) -> Patches:
            old = [stored.tables["pairs"], stored.tables["tests"]] if stored else []
            table = pd.concat([*old, swept]).drop_duplicates(_ROW, keep="last", ignore_index=True)
            tested, table = (None, table) if inner else test(table)
            fitted = "fitted" if run.fitted.identified else "ideal"
            found = {
                "beta": run.fit["beta"],
                "target": target,
                "yardstick": fitted if target == "h" else "readout",
                "delayed": task.least_lag > 0,
                "pairs": len(chosen.rounds),
                "lag": options.lag,
                "seed": seed,
                "method": self.version,
                "pairing": "swap" if swap and run.fitted.memory else "flip",
                "mediation": tested,
                "agreement": mediation.agreement(table, seed=seed),
                "keeping": mediation.keeping(table, seed=seed),
            }
            return Patches.model_validate(found | _slopes(table, run, hook, seed))

        return join

    def read(self, run: Run) -> Patches | None:
        return leading_patches(run) or next(iter(inner_patches(run)), None)

    def sentences(self, result: Patches) -> Iterator[str]:
        return describe_patches(result)

    def figures(self, result: Patches, run: Run) -> Pictures:
        from .figures import inner_picture, pictures

        inner = {x.name: inner_picture(x) for x in inner_patches(run)}
        return (pictures(result) if result.hook == HOOKS[0] else {}) | inner

    def section(self, result: Patches | None, run: Run) -> dict[str, Any]:
        return {"inner": [(x, list(describe_inner(x))) for x in inner_patches(run)]}

    def measures(self, result: Patches, run: Run) -> dict[str, Estimate | None]:
        if result.hook != HOOKS[0]:
            return {}
        used, kept = result.used_from, result.keeping
        of = "" if result.target == "h" else f".{result.target}"
        return {
            f"used_from{of}": None if used is None else exact(used),
            f"kept{of}": kept.share if kept else None,
        }

    def methods(self, result: Patches, run: Run) -> Iterator[str]:
        for inner in inner_patches(run):
            yield f"Exact patches of {inner.hook} were made in {inner.pairs:,} pairs of games."
        if result.hook != HOOKS[0]:
            return
        yield (
            f"Interchange patches were made in {result.pairs:,} pairs of games, of the whole "
            f"residual stream and of the subspace that encodes {result.target}, beside random "
            "subspaces."
        )
        if result.mediation:
            yield (
                f"That subspace was tested against {result.mediation.permutations} that were "
                f"fitted to permuted {result.target}, each at a place that it chose on separate "
                "pairs."
            )


def leading_patches(run: Run) -> Patches | None:
    """Those of h, or else those of the first other latent that was patched."""
    stored = (Patches.of(run, target=x) for x in ["h", *patched_targets(run)])
    return next(filter(None, stored), None)


def patched_targets(run: Run) -> list[str]:
    """Those other than h, for which the run holds patches of the residual stream."""
    return [x.target for x in _stored(run) if x.hook == HOOKS[0] and x.target != "h"]


def inner_patches(run: Run) -> list[Patches]:
    """Those of heads and sublayers."""
    return [x for x in _stored(run) if x.hook != HOOKS[0]]


def _stored(run: Run) -> Iterator[Patches]:
    for folder in analysis_folders(run.path):
        if folder.name.startswith(f"{Patches.folder}-") and (stored := run.stored(folder.name)):
            yield Patches.read(stored, folder)


def _slopes(table: pd.DataFrame, run: Run, hook: str, seed: int) -> dict[str, Any]:
    """The result's tables, and what it takes from them."""
    from beliefprobe.experiments.mediation import slopes
    from beliefprobe.experiments.patching import COMPLEMENT, HEAD, PERMUTED

    of_tests = table.patch.isin([*PERMUTED, COMPLEMENT])
    pairs, place = table[~of_tests].reset_index(drop=True), ["site", "patch", "layer"]
    tables = {
        "pairs": pairs,
        "tests": table[of_tests].reset_index(drop=True),
        "layers": slopes(pairs, place, seed=seed),
        "lags": slopes(pairs, [*place, "lag"], seed=seed),
        "cells": slopes(pairs, [*place, "round"], seed=seed),
    }
    if hook == "z":
        for own in tables.values():
            own["head"] = own.patch.str.extract(rf"{HEAD}(\d+)")[0].astype("Int64")
    asked, last = (
        where(tables["layers"], site=run.task.answer_site),
        run.manifest.subject.layers - 1,
    )
    calibration = None if run.task.least_lag else where(asked, patch="whole", layer=last)
    used = asked.layer[(asked.patch == "subspace") & (asked.low > USED) & (asked.layer < last)]
    inner: dict[str, Any] = {}
    if hook != HOOKS[0]:
        ranked = tables["layers"].sort_values("slope", key=np.abs, ascending=False)
        strongest = records(ranked.dropna(subset="slope").groupby("site").head(_STRONGEST))
        calibration, inner = None, {"hook": hook, "strongest": strongest}
    return inner | {
        "used_from": int(used.min()) if len(used) else None,
        "noise": float(np.sqrt(np.square(where(pairs, patch="noise").observed).mean())),
        "text": records(slopes(where(pairs, patch="text"), ["patch"], seed=seed))[0],
        "calibration": next(iter(records(calibration)), None),
        "slopes": records(tables["layers"]),
        "tables": tables,
    }
