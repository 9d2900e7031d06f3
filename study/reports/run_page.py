"""The report of runs of games: a section for each, and several side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study import (
    causal_figures,
    kernel_figures,
    order_figures,
    privilege_figures,
    probe_figures,
    switching_figures,
    trace_figures,
)
from beliefprobe.study.agent_pages import fit_images, spaces_of, switching_section
from beliefprobe.study.claims import ladder
from beliefprobe.study.figures import shown_length
from beliefprobe.study.folder import Run
from beliefprobe.study.gallery import Picture
from beliefprobe.study.methods import paragraph
from beliefprobe.study.naming import (
    by_public_name,
    public_name,
    public_names,
    run_names,
    short_names,
)
from beliefprobe.study.outputs import Outputs
from beliefprobe.study.rendering import write_page
from beliefprobe.study.results import subject_of
from beliefprobe.study.space import cognitive_space
from beliefprobe.study.storage import figure_path
from beliefprobe.study.tables import Analysis, where
from beliefprobe.study.viewer import examples, one_game
from beliefprobe.tasks import Game


def write(
    path: Path,
    runs: Sequence[Run],
    outputs: Outputs,
    export: tuple[Path, str] | None,
    *,
    figure: str | Path | None,
    seed: int | None,
) -> dict[str, Any]:
    names = public_names(run_names(runs))
    fits = {name: run.fit for name, run in zip(names, runs, strict=True)}
    games = {name: run.settings.game for name, run in zip(names, runs, strict=True)}
    named = list(zip(short_names(names), runs, strict=True))
    kernels = {name: stored for name, run in named if (stored := run.analysis("kernel"))}
    written = write_kernels(figure_path(figure), kernels, runs) if figure else {}
    return written | write_page(
        path,
        "runs",
        outputs,
        sections=[
            section_of(run, name) | {"number": i, "claims": ladder(run, seed)}
            for i, (name, run) in enumerate(named)
        ],
        spaces=spaces_of(fits, games),
        export=export,
        depths=len(runs) > 1 and _depths(dict(named)),
        kernels=len(runs) > 1 and kernels and Picture(kernel_figures.by_lag, kernels),
    )


def write_kernels(
    path: Path, kernels: Mapping[str, Analysis], runs: Sequence[Run]
) -> dict[str, Any]:
    """The kernels of those runs, by their names."""
    if not kernels:
        raise InputError("There are no kernels to draw. Run `kernel` on the run first.")
    drawn = Picture(kernel_figures.by_lag, kernels).drawn(path.suffix[1:].lower())
    Outputs("kernels", runs).write({path: drawn})
    return {"figure": str(path)}


def section_of(run: Run, name: str) -> dict[str, Any]:
    stored = {x: run.analysis(x) for x in ("kernel", "patch", "transfer", "privilege", "trace")}
    shift, switched = run.analysis("compare"), run.analysis("switching")
    stored["shift"] = shift and _public_shift(shift)
    stored["transfer"] = stored["transfer"] and _public_transfer(stored["transfer"])
    probes = {hook: found for hook in run.hooks if (found := run.analysis("probe", hook=hook))}
    images = fit_images(run.fit) | _probe_images(probes, run.settings.game)
    images |= _images(name, run.settings.game, stored)
    if switched:
        images["strategies"] = Picture(switching_figures.comparison, {name: subject_of(switched)})
    edited, privilege = run.analysis("interventions"), stored["privilege"]
    return stored | {
        "name": name,
        "model": public_name(run.settings.model),
        "manifest": run.manifest,
        "fit": run.fit,
        "probes": probes,
        "images": images,
        "length": privilege and shown_length(privilege.tables["spans"]),
        "switching": switched and switching_section(name, subject_of(switched), switched.tables),
        "interventions": [
            {"result": result, "image": Picture(causal_figures.intervention, result)}
            for result in (edited.summary["results"] if edited else [])
        ],
        "game": one_game(run),
        "methods": paragraph(run),
        "replies": run.settings.reasoning and run.replies,
        "examples": run.settings.reasoning and examples(run, stored["trace"]),
    }


def _public_shift(shift: Analysis) -> Analysis:
    return Analysis(shift.summary | {"fits": by_public_name(shift.summary["fits"])}, shift.tables)


def _public_transfer(transfer: Analysis) -> Analysis:
    """Wordings are stored under the paths of their runs."""
    table, matrices = transfer.tables["matrices"], transfer.summary["matrices"]
    if "wordings" not in matrices:
        return transfer
    paths = where(table, across="wordings").train.unique().tolist()
    names = dict(zip(paths, public_names(paths), strict=True))
    rows = [x | {key: names[x[key]] for key in ("train", "test")} for x in matrices["wordings"]]
    # The figure numbers its wordings, so its table can stay as it is.
    return Analysis(transfer.summary | {"matrices": matrices | {"wordings": rows}}, transfer.tables)


def _probe_images(probes: Mapping[str, Analysis], game: Game) -> dict[str, Picture]:
    images = {
        hook: Picture(
            probe_figures.heads if hook == "z" else probe_figures.curves, x.tables["layers"]
        )
        for hook, x in probes.items()
    }
    tables = probes["resid_post"].tables if "resid_post" in probes else {}
    if "accuracy" in tables:
        images["accuracy"] = Picture(probe_figures.curves, tables["accuracy"], "accuracy")
    if "beliefs" in tables and game.buttons == 4:
        images["beliefs"] = Picture(probe_figures.beliefs, tables["beliefs"])
    if len(tables.get("learning", ())):
        images["learning"] = Picture(probe_figures.learning, tables["learning"])
    return images


def _images(name: str, game: Game, stored: Mapping[str, Analysis | None]) -> dict[str, Picture]:
    images = {}
    if kernel := stored["kernel"]:
        images["kernels"] = Picture(kernel_figures.by_lag, {name: kernel})
        if "cells" in kernel.tables:
            images["cells"] = Picture(kernel_figures.by_cell, kernel)
        if "gains" in kernel.tables:
            images["encoding"] = Picture(kernel_figures.by_layer, kernel)
    if patch := stored["patch"]:
        images["patch_cells"] = Picture(causal_figures.patch_maps, patch.tables["cells"])
        if "lags" in patch.tables:
            images["patch_lags"] = Picture(causal_figures.patch_lags, patch.tables["lags"])
        images["patch_layers"] = Picture(causal_figures.patch_curves, patch.tables["layers"])
        images["patch_pairs"] = Picture(causal_figures.observed_and_predicted, patch)
    if transfer := stored["transfer"]:
        images["transfer"] = Picture(probe_figures.transfer, transfer.tables["matrices"])
    if privilege := stored["privilege"]:
        images["privilege"] = Picture(privilege_figures.curves, privilege.tables)
        images["heads"] = Picture(privilege_figures.maps, privilege.tables)
        if privilege.summary.get("forms"):
            images["forms"] = Picture(order_figures.forms, privilege)
    if trace := stored["trace"]:
        images["stages"] = Picture(trace_figures.stages, trace)
    if shift := stored["shift"]:
        images["shift"] = Picture(trace_figures.shift, shift)
        images["shift_space"] = Picture(cognitive_space, shift.summary["fits"], game)
    return images


def _depths(runs: Mapping[str, Run]) -> Picture | None:
    curves = {}
    for name, run in runs.items():
        probe = run.analysis("probe")
        if probe and len(rows := where(probe.tables["layers"], target="h")):
            curves[name] = rows.assign(depth=run.manifest.depth(rows.layer))
    return Picture(probe_figures.by_depth, curves) if curves else None
