"""Self-contained HTML pages: `report` for runs, and the pages of `fit` and `recover`."""

import base64
import io
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from beliefprobe.study import figures, fit_figures, fit_sentences, sentences
from beliefprobe.study.claims import ladder
from beliefprobe.study.fit_sentences import Summary
from beliefprobe.study.folder import Run, run_names
from beliefprobe.study.space import cognitive_space, comparable
from beliefprobe.study.storage import page_path, write_file
from beliefprobe.tasks import Game


def report(
    *runs: str | Path | Run, out: str | Path | None = None, seed: int | None = None
) -> dict[str, Any]:
    """Write the report of what the runs hold: by default to report.html in a single run."""
    opened = [Run.open(run).require_complete() for run in runs]
    if not opened or (out is None and len(opened) > 1):
        raise ValueError("Give one run, or several and a file to write with --out.")
    path = page_path(out or opened[0].path / "report.html")
    names = run_names(opened)
    fits = {name: run.fit for name, run in zip(names, opened, strict=True)}
    games = {name: run.settings.game for name, run in zip(names, opened, strict=True)}
    sections = [_section(run, seed) for run in opened]
    return _write(path, "runs", sections=sections, spaces=_spaces(fits, games))


def write_fits(path: Path, result: Summary, games: Mapping[str, Game]) -> dict[str, Any]:
    fits, left_out = result["agents"], result.get("not_fitted", {})
    sections = [
        {"name": name, "fit": fit, "game": games[name], "images": _fit_images(fit)}
        for name, fit in fits.items()
    ]
    return _write(path, "fits", sections=sections, left_out=left_out, spaces=_spaces(fits, games))


def write_recovery(path: Path, result: Summary) -> dict[str, Any]:
    return _write(path, "recovery", result=result, image=_image(fit_figures.recovery, result))


def _section(run: Run, seed: int | None) -> dict[str, Any]:
    probe, privilege = run.analysis("probe"), run.analysis("privilege")
    images, length = _fit_images(run.fit), None
    if probe:
        images["probes"] = _image(figures.probe_curves, probe.tables["layers"])
    if privilege:
        length = figures.shown_length(privilege.tables["spans"])
        images["privilege"] = _image(figures.privilege_curves, privilege.tables["spans"], length)
        images["heads"] = _image(figures.privilege_maps, privilege.tables["heads"], length)
    return {
        "manifest": run.manifest,
        "claims": ladder(run, seed),
        "fit": run.fit,
        "probe": probe,
        "privilege": privilege,
        "length": length,
        "images": images,
    }


def _fit_images(fit: Summary) -> dict[str, str]:
    """A run's fit may hold the cognitive model alone."""
    drawn = {"behaviour": fit_figures.behaviour}
    if fit.get("success_by_rounds"):
        drawn["success"] = fit_figures.success_and_losses
    if "rivals" in fit:
        drawn["game"] = fit_figures.one_game
        drawn["rivals"] = fit_figures.rivals_and_profile
        drawn["predictive"] = fit_figures.predictive
    return {name: _image(draw, fit) for name, draw in drawn.items()}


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
                "image": _image(cognitive_space, own, game),
            }
        )
    return spaces


def _image(draw: Callable[..., Figure], *results: Any) -> str:
    svg = io.BytesIO()
    with mpl.rc_context(figures.STYLE):
        draw(*results).savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _write(path: Path, template: str, **values: Any) -> dict[str, Any]:
    templates = files("beliefprobe.study") / "templates"
    loader = jinja2.FunctionLoader(lambda name: (templates / name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= {"words": sentences, "say": fit_sentences}
    write_file(path, environment.get_template(f"{template}.html.jinja").render(values).encode())
    return {"report": str(path)}
