"""`patch`: in which layers and tokens does the evidence reach the answer?"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study import defaults, limits
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.causal_sentences import PATCHED
from beliefprobe.study.choosing import several_of
from beliefprobe.study.folder import Run
from beliefprobe.study.progress import progress, say
from beliefprobe.study.results import updating
from beliefprobe.study.seating import reload, seat
from beliefprobe.study.tables import Analysis, records, where
from beliefprobe.tasks.buttons.counterfactuals import MIN_PAIRS, interchange_pairs
from beliefprobe.tasks.buttons.game import MAX_ROUNDS
from beliefprobe.tasks.buttons.targets import SITES

if TYPE_CHECKING:
    from beliefprobe.experiments.patching import Cell
    from beliefprobe.probes.directions import Subspace

PLACES = tuple(PATCHED)
_METHOD = 2  # The first had no lag 0 and no permutation test.
_ROW = ["game", "site", "layer", "patch"]


def patch(
    run: str | Path | Run,
    *,
    layers: str | Sequence[int] | None = None,
    sites: Sequence[str] | None = None,
    pairs: int = defaults.PAIRS,
    lag: int = defaults.LAG,
    batch_size: int | None = None,
    seed: int | None = None,
    **loading: Any,
) -> dict[str, Any]:
    """Patch each layer, site and round from a counterfactual game, and ask 0 to `lag` rounds on.

    Half the run's games give the belief subspaces, and the other half up to `pairs` pairs. The
    options for loading the model are those of `controls`.
    """
    run = Run.open(run).require_complete().require_direct()
    sites = several_of("site", _places(run) if sites is None else sites, PLACES)
    run.sites(SITES if "span" in sites else sites)
    seed, layers = run.seed(seed), run.window(layers)
    limits.check_count("pairs", pairs, MIN_PAIRS, limits.GAMES)
    limits.check_count("lag", lag, 0, MAX_ROUNDS)
    if sites == ["decision"] and lag == 0:
        raise InputError("At lag 0 no decision follows the changed outcome. Raise --lag.")
    fit_if_absent(run)
    from beliefprobe.experiments import patching
    from beliefprobe.experiments.mediation import Mediation

    player = seat(run, reload(run, **loading), batch_size=batch_size)
    swap, halves = not player.transcripts.colours_align(), np.arange(run.settings.games) % 2
    held_out = run.history.take(np.flatnonzero(halves))
    chosen = interchange_pairs(held_out, pairs, lag=lag, swap=swap, seed=seed)
    fitting = run.history.games[halves == 0]
    subspaces = _subspaces(run, fitting, layers, seed)
    # With no fitted memory to predict from, the yardstick is an ideal observer.
    agent = run.agent if run.fit["identified"] else replace(run.agent, beta=0, kappa_f=1)

    def patch_more(games: np.ndarray, cells: Sequence["Cell"]) -> pd.DataFrame:
        some = chosen.take(np.flatnonzero(np.isin(chosen.real.games, games)))
        parts = patching.patch_cells(player, some, agent, subspaces, cells, seed=seed)
        return _gathered("Testing the subspace", parts, len(games))

    parts = patching.sweep(player, chosen, agent, subspaces, sites=sites, layers=layers, seed=seed)
    table = _gathered("Patching", parts, len(chosen.rounds))
    design = {"pairs": len(chosen.rounds), "lag": lag, "seed": seed, "method": _METHOD}
    if (stored := run.analysis("patch")) and not design.items() <= stored.summary.items():
        say("This replaces the stored sweep, which had other pairs, lags, seed or method.")
    while True:  # The tests run outside the lock, so another sweep may be stored meanwhile.
        table = _with_stored(run, table, design)
        if added := {*table.layer.dropna()} - {layer for _, layer in subspaces}:
            subspaces |= _subspaces(run, fitting, sorted(added), seed)
        tests = Mediation(table, patch_more, last_layer=run.manifest.subject.layers - 1, seed=seed)
        mediation = tests.test({place: x.variance for place, x in subspaces.items()})
        table = tests.table
        with updating(run.path):
            if len(_with_stored(run, table, design)) == len(table):
                pairing = "swap" if swap else "flip"
                return _store(run, table, design | {"pairing": pairing, "mediation": mediation})


def _gathered(label: str, parts: Iterable[pd.DataFrame], pairs: int) -> pd.DataFrame:
    tables = []
    with progress(label, pairs) as advance:
        for part in parts:
            tables.append(part)
            advance(part.game.nunique())
    return pd.concat(tables, ignore_index=True)


def _store(run: Run, table: pd.DataFrame, found: dict[str, Any]) -> dict[str, Any]:
    from beliefprobe.experiments.mediation import slopes
    from beliefprobe.experiments.patching import COMPLEMENT, PERMUTED

    last, seed = run.manifest.subject.layers - 1, found["seed"]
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
    summary = {
        "beta": run.fit["beta"],
        **found,
        "noise": float(np.sqrt(np.square(where(pairs, patch="noise").observed).mean())),
        "text": records(slopes(where(pairs, patch="text"), ["patch"], seed=seed))[0],
        "calibration": next(iter(records(calibration)), None),
        "slopes": records(tables["layers"]),
    }
    run.store("patch", Analysis(summary, tables))
    return summary


def unpatched(run: Run) -> bool:
    """Whether any site and layer is missing from the stored sweep."""
    stored = run.analysis("patch")
    if not stored or stored.summary.get("method") != _METHOD:
        return True
    places = {(row["site"], row["layer"]) for row in stored.summary["slopes"]}
    return len(places) < len(_places(run)) * len(run.manifest.layers)


def _places(run: Run) -> Sequence[str]:
    """A subspace comes from stored activations, and a span needs those of every site."""
    return PLACES if len(run.sites()) == len(SITES) else run.sites()


def _with_stored(run: Run, table: pd.DataFrame, design: dict[str, Any]) -> pd.DataFrame:
    """Sweeps of the same pairs add up, so that a narrow one does not overturn the claim."""
    stored = run.analysis("patch")
    if not (stored and design.items() <= stored.summary.items()):
        return table
    both = pd.concat([stored.tables["pairs"], stored.tables["tests"], table])
    return both.drop_duplicates(_ROW, keep="last", ignore_index=True)


def _subspaces(
    run: Run, games: np.ndarray, layers: Sequence[int], seed: int
) -> "dict[tuple[str, int], Subspace]":
    """Those that encode h in these games. A span has all three sites, and so all of theirs."""
    from beliefprobe.probes.directions import Subspace

    found: dict[tuple[str, int], Subspace] = {}
    for site in run.sites():
        latents = run.latents(site)
        rows = np.isin(latents.games, games)
        h, labels = latents.values["h"][rows], (latents.rounds[rows], latents.games[rows])
        for layer in layers:
            x = run.activations(site, layer)[rows]
            found[site, layer] = Subspace.encoding(x, h, *labels, seed=seed)
    for layer in layers if "span" in _places(run) else ():
        found["span", layer] = Subspace.joined([found[site, layer] for site in SITES])
    return found
