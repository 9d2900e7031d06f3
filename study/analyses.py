"""`probe` and `privilege`: each reads a stored run and stores its result in it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from beliefprobe.study import defaults
from beliefprobe.study.behaviour import fit
from beliefprobe.study.folder import SOURCES, Analysis, Run, one_of
from beliefprobe.study.progress import counted, progress
from beliefprobe.tasks.targets import SITES, TARGETS, Site


def probe(
    run: str | Path | Run,
    *,
    sites: Sequence[Site] = SITES,
    targets: Sequence[str] = defaults.TARGETS,
    device: str = "auto",
    seed: int | None = None,
) -> dict[str, Any]:
    """Probe every layer for the targets at the sites. Fits the run first, if need be.

    Stored probes of other sites and targets are kept.
    """
    sites, targets = _names("site", sites, SITES), _names("target", targets, TARGETS)
    run = Run.open(run).require_complete()
    if run.analysis("fit") is None:
        fit(run)
    from beliefprobe.experiments.latents import decode_latents

    seed = run.seed(seed)
    with progress("Probing", len(sites) * run.manifest.subject.layers) as advance:
        results = {
            site: decode_latents(
                counted(run.layers(site), advance),
                run.history,
                run.settings.game,
                run.agent,
                site=site,
                targets=targets,
                device=device,
                seed=seed,
            )
            for site in sites
        }
    tables = _joined("site", results)
    tables["best"]["seed"] = seed
    if stored := run.analysis("probe"):
        for name, old in stored.tables.items():
            kept = old[~(old.site.isin(sites) & old.target.isin(targets))]
            tables[name] = pd.concat([kept, tables[name]], ignore_index=True)
    tied = tables["layers"].query("tied").groupby(["site", "target"]).layer.agg(list)
    best = tables["best"].join(tied.rename("tied_layers"), on=["site", "target"])
    summary = {"beta": run.fit["beta"], "best": _records(best)}
    run.store("probe", Analysis(summary, tables))
    return summary


def privilege(run: str | Path | Run, *, seed: int | None = None) -> dict[str, Any]:
    """Attention privilege by layer, head and round, beside its uniform null."""
    run = Run.open(run).require_complete()
    if not (layers := run.manifest.subject.attention_layers):
        raise ValueError(f"{run.settings.model} gave no attention weights, so it has no privilege.")
    from beliefprobe import probes

    seed, results = run.seed(seed), {}
    with progress("Privilege", len(SOURCES) * len(layers)) as advance:
        for source in SOURCES:
            rows = run.readouts(source)
            attention = (run.attention(source, layer) for layer in counted(layers, advance))
            lengths, games = rows["round"].to_numpy(), rows.game.to_numpy()
            results[source] = probes.privilege(attention, lengths, games, seed=seed)
    tables = _joined("source", results)
    tables["heads"]["layer"] = tables["heads"].layer.map(dict(enumerate(layers)))
    summary = {"shares": _records(tables["ends"]), "seed": seed}
    run.store("privilege", Analysis(summary, tables))
    return summary


def _names(kind: str, given: Sequence[str], known: Sequence[str]) -> list[Any]:
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given)) or [""]
    return [one_of(kind, name, known) for name in names]


def _joined(key: str, results: Mapping[Any, Any]) -> dict[str, pd.DataFrame]:
    """Results made of tables -> each table for all of them, with the key as its first column."""
    by_key = {name: vars(result) for name, result in results.items()}
    return {
        table: pd.concat({name: tables[table] for name, tables in by_key.items()}, names=[key])
        .reset_index(0)
        .reset_index(drop=True)
        for table in next(iter(by_key.values()))
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", double_precision=15))
