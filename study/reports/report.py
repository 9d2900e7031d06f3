"""`report`: what some folders hold, as one self-contained HTML page; and its `pictures`."""

from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study import experiment_page, run_page
from beliefprobe.study.choosing import one_of
from beliefprobe.study.folder import Run
from beliefprobe.study.gallery import FORMATS, Picture
from beliefprobe.study.naming import short_names
from beliefprobe.study.outputs import Outputs
from beliefprobe.study.records import Experiment, is_experiment
from beliefprobe.study.results import REPORT, is_read_only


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
        raise InputError("Give one run, or several and a file to write with --out.")
    export = (Path(figures), one_of("format", format, FORMATS)) if figures else None
    of_games = not any(map(is_experiment, runs))
    if figure and not of_games:
        raise InputError("--figure draws the kernels, which only runs of games have.")
    opened = list(map(_finished_run if of_games else _sound_experiment, runs))
    outputs = Outputs("report", opened)
    path = outputs.page(out or opened[0].path / REPORT)
    if of_games:
        return run_page.write(path, opened, outputs, export, figure=figure, seed=seed)
    return experiment_page.write(path, opened, outputs, export)


def own_report(run: Run) -> dict[str, Any]:
    """The `report` in a run's folder, unless that is read-only."""
    return {} if is_read_only(run.path) else report(run)


def _finished_run(run: Any) -> Any:
    return Run.open(run).require_complete()


def _sound_experiment(run: Any) -> Any:
    return Experiment.open(run).require_sound()


def pictures(run: Any) -> dict[str, Picture]:
    """The figures of a folder's report, by name. Each shows in a notebook, and has its `data` and
    its matplotlib `figure`."""
    if is_experiment(run):
        return experiment_page.section_of(_sound_experiment(run), "")["images"]
    run = _finished_run(run)
    section = run_page.section_of(run, short_names([run.settings.model])[0])
    states = section["switching"] or {}
    more = {"states": states.get("posterior"), "state_probes": states.get("probes")}
    return section["images"] | {name: x for name, x in more.items() if x}
