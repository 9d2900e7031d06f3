"""`report`: gather what the pages show. All that a page needs estimated is estimated here."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.positions.curves import held_out
from beliefprobe.study.analyses.anchor import figures as anchor_figures
from beliefprobe.study.analyses.anchor.summary import CURVED, profiles
from beliefprobe.study.analyses.fit.page import spaces_of
from beliefprobe.study.analyses.kernel import figures as kernel_figures
from beliefprobe.study.analyses.kernel.result import Kernels
from beliefprobe.study.analyses.patch.patch import leading_patches, patched_targets
from beliefprobe.study.analyses.probe import figures as probe_figures
from beliefprobe.study.analyses.probe.result import Probes
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common.choosing import one_of
from beliefprobe.study.common.tables import where
from beliefprobe.study.ladder.claims import ladder
from beliefprobe.study.pages.gallery import FORMATS, Picture
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.study.pages.rendering import write_page
from beliefprobe.study.reports import ReportOptions
from beliefprobe.study.reports.methods import paragraph
from beliefprobe.study.reports.overview import overview
from beliefprobe.study.reports.sections import sections_of
from beliefprobe.study.reports.viewer import longest_game
from beliefprobe.study.store.earlier import REPORT
from beliefprobe.study.store.experiment import Experiment, open_finished
from beliefprobe.study.store.files import figure_path
from beliefprobe.study.store.naming import public_name, public_names, run_names, short_names
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.catalogue import settings_of


class ReportResult(Result):
    report: str


class Report(Command[ReportOptions, ReportResult]):
    """The runs are all of games, or all of `anchor`, `order` and texts."""

    def call(self, options: ReportOptions) -> ReportResult:
        if not options.runs or (options.out is None and len(options.runs) > 1):
            raise InputError("Give one run, or several and a file to write with --out.")
        export = options.figures and (
            Path(options.figures),
            one_of("format", options.format, FORMATS),
        )
        folders: list[Any] = list(map(open_finished, options.runs))
        if len({type(x.manifest) for x in folders}) > 1:
            raise InputError("A page shows runs of games, or runs of `anchor`, `order` and texts.")
        of_games = isinstance(folders[0], Run)
        if options.figure and not of_games:
            raise InputError("--figure draws the kernels, which only runs of games have.")
        outputs = Outputs("report", folders)
        path = outputs.page(options.out or folders[0].path / REPORT)
        values, found = _of_games(folders, options) if of_games else _of_experiments(folders)
        write_page(
            path, "reports/runs" if of_games else "reports/experiments", outputs, values, export
        )
        if export:
            found["figures"] = str(export[0])
        return ReportResult(report=str(path), **found)


def _of_games(runs: Sequence[Run], options: ReportOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    """The page's values, and further keys of the command's JSON."""
    public = dict(zip(public_names(run_names(runs)), runs, strict=True))
    named, found = dict(zip(short_names(list(public)), runs, strict=True)), {}
    kernels = {name: stored for name, run in named.items() if (stored := Kernels.of(run))}
    if options.figure:
        kernel_figures.write_kernels(path := figure_path(options.figure), kernels, runs)
        found["figure"] = str(path)
    depths = {}
    for name, run in named.items():
        run.name = name
        if (probes := Probes.of(run)) and len(rows := where(probes.tables["layers"], target="h")):
            depths[name] = rows.assign(depth=run.manifest.depth(rows.layer))
    games = {name: run.settings.game for name, run in public.items()}
    values = {
        "articles": [_article(run, options.seed) for run in runs],
        "settings_of": settings_of,
        "spaces": spaces_of({name: run.fitted for name, run in public.items()}, games),
        "depths": depths and Picture(probe_figures.by_depth, depths),
        "kernels": kernels and Picture(kernel_figures.by_lag, kernels),
    }
    return values, found


def _article(run: Run, seed: int | None) -> dict[str, Any]:
    sections = sections_of(run)
    return {
        "run": run,
        "model": public_name(run.settings.model),
        "claims": ladder(run, seed),
        "sections": sorted(sections, key=lambda section: section.command.place),
        "ladders": {x: ladder(run, seed, target=x) for x in patched_targets(run)},
        "overview": overview(run),
        "patches": leading_patches(run),
        "game": run.fitted.memory and longest_game(run),
        "methods": paragraph(run, sections),
    }


def _of_experiments(runs: Sequence[Experiment]) -> tuple[dict[str, Any], dict[str, Any]]:
    models = [run.settings.model for run in runs]
    names = short_names(models if len(set(models)) == len(runs) else [str(x.path) for x in runs])
    articles = [
        {"name": name, "model": public_name(run.settings.model), "section": sections_of(run)[0]}
        for name, run in zip(names, runs, strict=True)
    ]
    sections: dict[str, Any] = {name: x["section"] for name, x in zip(names, articles, strict=True)}
    anchored = {name: x for name, x in sections.items() if x.name == "anchor" and x.result.overall}
    if len(anchored) < 2:
        return {"articles": articles, "across": None}, {}
    scores = _held_out_by_model(list(anchored.values()))
    image = Picture(
        anchor_figures.side_by_side, {name: x.result.tables for name, x in anchored.items()}
    )
    across = {"anchored": anchored, "image": image, "held_out": scores}
    return {"articles": articles, "across": across}, {"held_out_by_model": scores}


def _held_out_by_model(sections: Sequence[Any]) -> dict[str, dict[str, float]] | None:
    """By measure and curve. None unless there are two models, with contexts of one length."""
    if len({x.folder.settings.plan["sentences"] for x in sections}) > 1:
        return None
    found = {}
    for measure in CURVED:
        by_model = defaultdict(list)  # Runs of one model are held out together.
        for section in sections:
            if len(x := profiles(section.result.tables["item_effects"], measure)):
                by_model[section.folder.manifest.subject.weights_hash].append(x)
        if len(by_model) > 1:
            found[measure] = held_out({k: np.concatenate(x) for k, x in by_model.items()})
    return found or None
