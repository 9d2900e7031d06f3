"""`patch`: in which layers and tokens does the evidence reach the answer?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.study import defaults
from beliefprobe.study.behaviour import fit
from beliefprobe.study.choosing import several_of, window
from beliefprobe.study.folder import Analysis, Run
from beliefprobe.study.progress import progress
from beliefprobe.study.seating import reload, seat
from beliefprobe.study.tables import records
from beliefprobe.tasks.counterfactuals import interchange_pairs
from beliefprobe.tasks.targets import SITES

PLACES = ("outcome", "decision", "answer", "span")


def patch(
    run: str | Path | Run,
    *,
    layers: str | Sequence[int] | None = None,
    sites: Sequence[str] = PLACES,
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
    run, sites = Run.open(run).require_complete(), several_of("site", sites, PLACES)
    seed, layers = run.seed(seed), window("layer", layers, run.manifest.subject.layers)
    if min(pairs, lag) < 1:
        raise ValueError("pairs and lag must be at least 1.")
    if run.analysis("fit") is None:
        fit(run)
    from beliefprobe.experiments import patching

    player = seat(run, reload(run, **loading), batch_size=batch_size)
    swap, halves = not player.transcripts.colours_align(), np.arange(run.settings.games) % 2
    held_out = run.history.take(np.flatnonzero(halves))
    chosen = interchange_pairs(held_out, pairs, lag=lag, swap=swap, seed=seed)
    subspaces = _subspaces(run, run.history.games[halves == 0], layers)
    # With no fitted memory to predict from, the yardstick is an ideal observer.
    agent = run.agent if run.fit["identified"] else replace(run.agent, beta=0, kappa_f=1)
    parts = []
    with progress("Patching", len(chosen.rounds)) as advance:
        for part in patching.sweep(
            player, chosen, agent, subspaces, sites=sites, layers=layers, seed=seed
        ):
            parts.append(part)
            advance(part.game.nunique())
    table, last = pd.concat(parts, ignore_index=True), run.manifest.subject.layers - 1

    by_layer = patching.slopes(table, ["site", "patch", "layer"], seed=seed)
    calibration = by_layer.query("site == 'answer' and patch == 'whole' and layer == @last")
    summary = {
        "beta": run.fit["beta"],
        "pairs": len(chosen.rounds),
        "pairing": "swap" if swap else "flip",
        "lag": lag,
        "seed": seed,
        "noise": float(np.sqrt(np.square(table[table.patch == "noise"].observed).mean())),
        "text": records(patching.slopes(table[table.patch == "text"], ["patch"], seed=seed))[0],
        "calibration": next(iter(records(calibration)), None),
        "mediation": patching.mediation(table, last_layer=last, seed=seed),
        "slopes": records(by_layer),
    }
    cells = patching.slopes(table, ["site", "patch", "layer", "round"], seed=seed)
    run.store("patch", Analysis(summary, {"pairs": table, "layers": by_layer, "cells": cells}))
    return summary


def _subspaces(run: Run, games: np.ndarray, layers: Sequence[int]) -> dict[Any, np.ndarray]:
    """The directions that encode h in these games. A span has all three sites', so it gets all."""
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.probes.directions import encoding_directions

    found = {}
    for site in SITES:
        latents = Latents(run.history, run.settings.game, run.agent, site)
        rows = np.isin(latents.games, games)
        h, rounds = latents.values["h"][rows], latents.rounds[rows]
        for layer in layers:
            found[site, layer] = encoding_directions(run.activations(site, layer)[rows], h, rounds)
    return found | {("span", i): np.vstack([found[site, i] for site in SITES]) for i in layers}
