"""`report`: one self-contained HTML page for one run or several."""

import base64
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from beliefprobe.study import figures, sentences
from beliefprobe.study.claims import ladder
from beliefprobe.study.folder import Run
from beliefprobe.study.storage import write_file


def report(
    *runs: str | Path | Run, out: str | Path | None = None, seed: int | None = None
) -> dict[str, Any]:
    """Write the report of what the runs hold: by default to report.html in a single run."""
    opened = [Run.open(run).require_complete() for run in runs]
    if not opened or (out is None and len(opened) > 1):
        raise ValueError("Give one run, or several and a file to write with --out.")
    path = Path(out or opened[0].path / "report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page: give a name that ends in .html, not {path}.")

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    source = (files("beliefprobe.study") / "report.html.jinja").read_text(encoding="utf-8")
    with mpl.rc_context(figures.STYLE):
        sections = [_section(run, seed) for run in opened]
    page = environment.from_string(source).render(sections=sections, words=sentences)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, page.encode())
    return {"report": str(path)}


def _section(run: Run, seed: int | None) -> dict[str, Any]:
    probe, privilege = run.analysis("probe"), run.analysis("privilege")
    drawn, length = {"behaviour": figures.behaviour(run.fit)}, None
    if probe:
        drawn["probes"] = figures.probe_curves(probe.tables["layers"])
    if privilege:
        length = figures.shown_length(privilege.tables["spans"])
        drawn["privilege"] = figures.privilege_curves(privilege.tables["spans"], length)
        drawn["heads"] = figures.privilege_maps(privilege.tables["heads"], length)
    return {
        "manifest": run.manifest,
        "claims": ladder(run, seed),
        "fit": run.fit,
        "probe": probe,
        "privilege": privilege,
        "length": length,
        "images": {name: _embedded(figure) for name, figure in drawn.items()},
    }


def _embedded(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
