"""`trace`: the belief and the forked answer at each stage of a run's reasoning."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.choosing import several_of
from beliefprobe.study.folder import Run
from beliefprobe.study.page import own_report
from beliefprobe.study.probing import OWN
from beliefprobe.study.progress import Advance, progress
from beliefprobe.study.results import updating
from beliefprobe.study.tables import Analysis, Tables, joined, records, stacked
from beliefprobe.tasks.buttons.targets import CHOOSING, Site

TARGETS = {"h": "h", "p": "p"}


def trace(
    run: str | Path | Run,
    *,
    sites: Sequence[Site] = ("answer",),
    device: str = "auto",
    seed: int | None = None,
) -> dict[str, Any]:
    """Probe every layer for h and p at each stage, and rewrite the report. Other sites are kept."""
    run, sites = Run.open(run).require_complete(), several_of("site", sites, CHOOSING)
    return store_stages(run, sites, device=device, seed=run.seed(seed)) | own_report(run)


def store_stages(run: Run, sites: Sequence[Site], *, device: str, seed: int) -> dict[str, Any]:
    sites = run.sites(sites)
    stages, controls = run.reasoning.stages + 1, run.controls()
    fit_if_absent(run)
    work = len(sites) * stages * len(run.manifest.layers) * (1 + len(controls))
    with progress("Probing the traces", work) as advance:
        found = {site: _follow(run, site, advance, device=device, seed=seed) for site in sites}
    tables = joined("site", found)
    with updating(run.path):
        if (stored := run.analysis("trace")) and stored.summary["controls"] == controls:
            for name, old in stored.tables.items():
                tables[name] = pd.concat(
                    [old[~old.site.isin(sites)], tables[name]], ignore_index=True
                )
        summary = {"beta": run.fit["beta"], "controls": controls, "seed": seed}
        summary |= {name: records(tables[name]) for name in ("stages", "forks")}
        run.store("trace", Analysis(summary, tables))
    return summary


def _follow(run: Run, site: Site, advance: Advance, *, device: str, seed: int) -> Tables:
    from beliefprobe.experiments import stages

    latents, traces = run.latents(site), run.traces(site)
    networks, decodings, beliefs = run.networks(), [], {}
    for stage in range(run.reasoning.stages + 1):
        layers = run.stage(site, stage)
        controls = {name: x.stage(site, stage).counted(advance) for name, x in networks.items()}
        decoding = latents.decode(
            layers.counted(advance), TARGETS, controls=controls, device=device, seed=seed
        )
        h = decoding.probes[OWN]["h"].predict(layers, latents.games, latents.rounds)
        beliefs[stage] = latents.beliefs(h, kappa=run.sharpness)
        decodings.append(decoding)

    forks = np.array([np.stack(rows) for rows in traces.forks])
    stated = traces.choice.where(traces.ending == "stated", "").to_numpy(str)
    choices = stated[:, None] == np.array(list(run.settings.game.letters))
    return {
        "stages": stages.developed(decodings),
        "layers": stacked("stage", {i: one.layers for i, one in enumerate(decodings)}),
        "forks": stages.forked(latents, forks, choices, seed=seed),
        "beliefs": stacked("stage", beliefs),
    }
