"""`patch`: in which layers and tokens does the evidence reach the answer?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.study import defaults
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.causal_sentences import PATCHED
from beliefprobe.study.choosing import several_of
from beliefprobe.study.folder import Run
from beliefprobe.study.progress import progress, say
from beliefprobe.study.results import updating
from beliefprobe.study.seating import reload, seat
from beliefprobe.study.tables import Analysis, records
from beliefprobe.tasks.counterfactuals import MIN_PAIRS, interchange_pairs
from beliefprobe.tasks.targets import SITES

PLACES = tuple(PATCHED)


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
    """Patch each layer, site and round from a counterfactual game, and ask 1 to `lag` rounds on.

    Half the run's games give the belief subspaces, and the other half up to `pairs` pairs. The
    options for loading the model are those of `controls`.
    """
    run = Run.open(run).require_complete().require_direct()
    sites = several_of("site", _places(run) if sites is None else sites, PLACES)
    run.sites(SITES if "span" in sites else sites)
    seed, layers = run.seed(seed), run.window(layers)
    if pairs < MIN_PAIRS or lag < 1:
        raise ValueError(f"pairs must be at least {MIN_PAIRS}, and lag must be at least 1.")
    fit_if_absent(run)
    from beliefprobe.experiments import patching

    player = seat(run, reload(run, **loading), batch_size=batch_size)
    swap, halves = not player.transcripts.colours_align(), np.arange(run.settings.games) % 2
    held_out = run.history.take(np.flatnonzero(halves))
    chosen = interchange_pairs(held_out, pairs, lag=lag, swap=swap, seed=seed)
    subspaces = _subspaces(run, run.history.games[halves == 0], layers, seed)
    # With no fitted memory to predict from, the yardstick is an ideal observer.
    agent = run.agent if run.fit["identified"] else replace(run.agent, beta=0, kappa_f=1)
    parts = []
    with progress("Patching", len(chosen.rounds)) as advance:
        for part in patching.sweep(
            player, chosen, agent, subspaces, sites=sites, layers=layers, seed=seed
        ):
            parts.append(part)
            advance(part.game.nunique())
    design = {"pairs": len(chosen.rounds), "lag": lag, "seed": seed}
    with updating(run.path):
        table = _with_stored(run, pd.concat(parts, ignore_index=True), design)
        return _store(run, table, design | {"pairing": "swap" if swap else "flip"})


def _store(run: Run, table: pd.DataFrame, design: dict[str, Any]) -> dict[str, Any]:
    from beliefprobe.experiments import patching

    last, seed = run.manifest.subject.layers - 1, design["seed"]
    by_layer = patching.slopes(table, ["site", "patch", "layer"], seed=seed)
    calibration = by_layer.query("site == 'answer' and patch == 'whole' and layer == @last")
    summary = {
        "beta": run.fit["beta"],
        **design,
        "noise": float(np.sqrt(np.square(table[table.patch == "noise"].observed).mean())),
        "text": records(patching.slopes(table[table.patch == "text"], ["patch"], seed=seed))[0],
        "calibration": next(iter(records(calibration)), None),
        "mediation": patching.mediation(table, last_layer=last, seed=seed),
        "slopes": records(by_layer),
    }
    cells = patching.slopes(table, ["site", "patch", "layer", "round"], seed=seed)
    run.store("patch", Analysis(summary, {"pairs": table, "layers": by_layer, "cells": cells}))
    return summary


def unpatched(run: Run) -> bool:
    """Whether any site and layer is missing from the stored sweep."""
    stored = run.analysis("patch")
    places = {(row["site"], row["layer"]) for row in stored.summary["slopes"]} if stored else set()
    return len(places) < len(_places(run)) * len(run.manifest.layers)


def _places(run: Run) -> Sequence[str]:
    """A subspace comes from stored activations, and a span needs those of every site."""
    return PLACES if len(run.sites()) == len(SITES) else run.sites()


def _with_stored(run: Run, table: pd.DataFrame, design: dict[str, Any]) -> pd.DataFrame:
    """Sweeps of the same pairs add up, so that a narrow one does not overturn the claim."""
    if not (stored := run.analysis("patch")):
        return table
    if not design.items() <= stored.summary.items():
        say("This replaces the stored sweep, which had other pairs, lags or seed.")
        return table
    both = pd.concat([stored.tables["pairs"], table])
    return both.drop_duplicates(["game", "site", "layer", "patch"], keep="last", ignore_index=True)


def _subspaces(run: Run, games: np.ndarray, layers: Sequence[int], seed: int) -> dict[Any, Any]:
    """Those that encode h in these games. A span has all three sites, and so all of theirs."""
    from beliefprobe.probes.directions import Subspace

    found: dict[Any, Subspace] = {}
    for site in run.sites():
        latents = run.latents(site)
        rows = np.isin(latents.games, games)
        h, rounds = latents.values["h"][rows], latents.rounds[rows]
        for layer in layers:
            x = run.activations(site, layer)[rows]
            found[site, layer] = Subspace.encoding(x, h, rounds, seed=seed)
    for layer in layers if "span" in _places(run) else ():
        parts = zip(*(found[site, layer] for site in SITES), strict=True)
        found["span", layer] = Subspace(*map(np.vstack, parts))
    return found
