"""`report`: what some folders hold, as one self-contained HTML page; and its `pictures`."""

from pathlib import Path
from typing import Any

from beliefprobe.study import experiment_page, run_page
from beliefprobe.study.choosing import one_of
from beliefprobe.study.folder import Run
from beliefprobe.study.gallery import FORMATS, Picture
from beliefprobe.study.records import Experiment, is_experiment
from beliefprobe.study.storage import page_path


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
    return run_page.write(path, opened, export, figure=figure, seed=seed)


def pictures(run: Any) -> dict[str, Picture]:
    """The figures of a folder's report, by name. Each shows in a notebook, and has its `data` and
    its matplotlib `figure`."""
    if is_experiment(run):
        return experiment_page.section_of(Experiment.open(run), "")["images"]
    run = Run.open(run).require_complete()
    section = run_page.section_of(run, Path(run.settings.model).name)
    states = section["switching"] or {}
    more = {"states": states.get("posterior"), "state_probes": states.get("probes")}
    return section["images"] | {name: x for name, x in more.items() if x}
