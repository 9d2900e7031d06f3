"""Self-contained HTML pages: `report` for runs, and the pages of `fit` and `recover`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beliefprobe.study import (
    causal_figures,
    experiment_page,
    fit_figures,
    kernel_figures,
    order_figures,
    probe_figures,
    switching_figures,
    trace_figures,
)
from beliefprobe.study import figures as privilege_figures
from beliefprobe.study.choosing import one_of
from beliefprobe.study.claims import ladder
from beliefprobe.study.fit_sentences import Summary
from beliefprobe.study.folder import Run
from beliefprobe.study.gallery import FORMATS, Picture
from beliefprobe.study.methods import paragraph
from beliefprobe.study.naming import run_names, short_names
from beliefprobe.study.recording import replies
from beliefprobe.study.records import Experiment, is_experiment
from beliefprobe.study.rendering import write_page
from beliefprobe.study.space import cognitive_space, comparable
from beliefprobe.study.storage import figure_path, page_path, write_file
from beliefprobe.study.strategies import subject_of
from beliefprobe.study.tables import Analysis, Tables, where
from beliefprobe.study.viewer import examples, one_game
from beliefprobe.tasks import Game


def report(
    *runs: Any,
    out: str | Path | None = None,
    figure: str | Path | None = None,
    figures: str | Path | None = None,
    format: str = "svg",
    seed: int | None = None,
) -> dict[str, Any]:
    """Write the report of what the runs hold: by default to report.html in a single run.

    They are all runs of games, or all of `anchor`, `order` and texts. `figure` is an .svg, .pdf
    or .png file to which the runs' kernels are also written. `figures` is a folder for every
    figure, in the `format` svg or pdf, each with its data as CSV.
    """
    if not runs or (out is None and len(runs) > 1):
        raise ValueError("Give one run, or several and a file to write with --out.")
    path = page_path(out or Path(getattr(runs[0], "path", runs[0]), "report.html"))
    export = (Path(figures), one_of("format", format, FORMATS)) if figures else None
    if any(map(is_experiment, runs)):
        if figure:
            raise ValueError("--figure draws the kernels, which only runs of games have.")
        return experiment_page.write(path, list(map(Experiment.open, runs)), export)
    opened = [Run.open(run).require_complete() for run in runs]
    names = run_names(opened)
    fits = {name: run.fit for name, run in zip(names, opened, strict=True)}
    games = {name: run.settings.game for name, run in zip(names, opened, strict=True)}
    kernels = {
        name: stored
        for name, run in zip(short_names(names), opened, strict=True)
        if (stored := run.analysis("kernel"))
    }
    written = write_kernels(figure_path(figure), kernels) if figure else {}
    return written | write_page(
        path,
        "runs",
        sections=[
            _section(i, run, name, seed)
            for i, (run, name) in enumerate(zip(opened, short_names(names), strict=True))
        ],
        spaces=_spaces(fits, games),
        export=export,
        depths=len(opened) > 1 and _depths(dict(zip(short_names(names), opened, strict=True))),
        kernels=len(opened) > 1 and kernels and Picture(kernel_figures.by_lag, kernels),
    )


def pictures(run: Any) -> dict[str, Picture]:
    """The figures of a folder's report, by name. Each shows in a notebook, and has its `data` and
    its matplotlib `figure`."""
    if is_experiment(run):
        return experiment_page.section_of(Experiment.open(run), "")["images"]
    run = Run.open(run).require_complete()
    section = _section(0, run, Path(run.settings.model).name, None)
    states = section["switching"] or {}
    more = {"states": states.get("posterior"), "state_probes": states.get("probes")}
    return section["images"] | {name: x for name, x in more.items() if x}


def write_kernels(path: Path, runs: Mapping[str, Analysis]) -> dict[str, Any]:
    if not runs:
        raise ValueError("There are no kernels to draw. Run `kernel` on the run first.")
    write_file(path, Picture(kernel_figures.by_lag, runs).drawn(path.suffix[1:].lower()))
    return {"figure": str(path)}


def write_fits(path: Path, result: Summary, games: Mapping[str, Game]) -> dict[str, Any]:
    fits, left_out = result["agents"], result.get("not_fitted", {})
    sections = [
        {"name": name, "fit": fit, "game": games[name], "images": _fit_images(fit)}
        for name, fit in fits.items()
    ]
    return write_page(
        path, "fits", sections=sections, left_out=left_out, spaces=_spaces(fits, games)
    )


def write_switching(path: Path, result: Summary, tables: Mapping[str, Tables]) -> dict[str, Any]:
    sections = [_switching(name, x, tables[name]) for name, x in result["subjects"].items()]
    overview = Picture(switching_figures.comparison, result["subjects"])
    return write_page(path, "switchers", result=result, sections=sections, overview=overview)


def write_recovery(path: Path, result: Summary) -> dict[str, Any]:
    return write_page(path, "recovery", result=result, image=Picture(fit_figures.recovery, result))


def _section(number: int, run: Run, name: str, seed: int | None) -> dict[str, Any]:
    privilege, kernel, transfer = map(run.analysis, ("privilege", "kernel", "transfer"))
    stored = {x: run.analysis("probe", hook=x) for x in ("resid_post", *run.settings.hooks)}
    probes = {hook: probe for hook, probe in stored.items() if probe}
    images, length = _fit_images(run.fit) | _probe_images(probes, run.settings.game), None
    if kernel:
        images["kernels"] = Picture(kernel_figures.by_lag, {name: kernel})
    if kernel and "cells" in kernel.tables:
        images["cells"] = Picture(kernel_figures.by_cell, kernel)
    if kernel and "gains" in kernel.tables:
        images["encoding"] = Picture(kernel_figures.by_layer, kernel)
    patch, edited = run.analysis("patch"), run.analysis("interventions")
    if patch:
        images["patch_cells"] = Picture(causal_figures.patch_maps, patch.tables["cells"])
        images["patch_layers"] = Picture(causal_figures.patch_curves, patch.tables["layers"])
        images["patch_pairs"] = Picture(causal_figures.observed_and_predicted, patch)
    interventions = [
        {"result": result, "image": Picture(causal_figures.intervention, result)}
        for result in (edited.summary["results"] if edited else [])
    ]
    if transfer:
        images["transfer"] = Picture(probe_figures.transfer, transfer.tables["matrices"])
    if privilege:
        length = privilege_figures.shown_length(privilege.tables["spans"])
        images["privilege"] = Picture(
            privilege_figures.privilege_curves, privilege.tables["spans"], length
        )
        images["heads"] = Picture(
            privilege_figures.privilege_maps, privilege.tables["heads"], length
        )
    if privilege and privilege.summary.get("forms"):
        images["forms"] = Picture(order_figures.forms, privilege)
    trace, shift, reasons = run.analysis("trace"), run.analysis("compare"), run.settings.reasoning
    if trace:
        images["stages"] = Picture(trace_figures.stages, trace)
    if shift:
        images["shift"] = Picture(trace_figures.shift, shift)
        images["shift_space"] = Picture(cognitive_space, shift.summary["fits"], run.settings.game)
    strategies = None
    if switched := run.analysis("switching"):
        subject = subject_of(switched)
        strategies = _switching(name, subject, switched.tables)
        images["strategies"] = Picture(switching_figures.comparison, {name: subject})
    return {
        "switching": strategies,
        "game": one_game(run),
        "methods": paragraph(run),
        "trace": trace,
        "replies": reasons and replies(run),
        "examples": reasons and examples(run, trace),
        "shift": shift,
        "number": number,
        "name": name,
        "manifest": run.manifest,
        "claims": ladder(run, seed),
        "fit": run.fit,
        "probes": probes,
        "kernel": kernel,
        "transfer": transfer,
        "patch": patch,
        "interventions": interventions,
        "privilege": privilege,
        "length": length,
        "images": images,
    }


def _depths(runs: Mapping[str, Run]) -> Picture | None:
    curves = {}
    for name, run in runs.items():
        if (probe := run.analysis("probe")) and len(
            rows := where(probe.tables["layers"], target="h")
        ):
            curves[name] = rows.assign(depth=run.manifest.depth(rows.layer))
    return Picture(probe_figures.by_depth, curves) if curves else None


def _switching(name: str, subject: Summary, tables: Tables) -> dict[str, Any]:
    return {
        "name": name,
        "subject": subject,
        "posterior": Picture(switching_figures.posterior, tables["states"], subject),
        "probes": "layers" in tables and Picture(switching_figures.probes, tables),
    }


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


def _fit_images(fit: Summary) -> dict[str, Picture]:
    """A run's fit may hold the cognitive model alone."""
    kinds = {"behaviour": fit_figures.behaviour}
    if fit.get("success_by_rounds"):
        kinds["success"] = fit_figures.success_and_losses
    if "rivals" in fit:
        kinds["game"] = fit_figures.one_game
        kinds["rivals"] = fit_figures.rivals_and_profile
        kinds["predictive"] = fit_figures.predictive
    return {name: Picture(draw, fit) for name, draw in kinds.items()}


def _spaces(fits: Mapping[str, Summary], games: Mapping[str, Game]) -> list[dict[str, Any]]:
    """One cognitive space for each game that was played."""
    spaces = []
    for game in dict.fromkeys(games.values()):
        own = {name: fit for name, fit in fits.items() if games[name] == game}
        spaces.append(
            {
                "game": game,
                "comparable": comparable(game),
                "unplaced": [name for name, fit in own.items() if not fit["identified"]],
                "image": Picture(cognitive_space, own, game),
            }
        )
    return spaces
