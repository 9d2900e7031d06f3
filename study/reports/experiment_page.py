"""The report of runs of `anchor`, `order` and texts, with the anchoring runs side by side."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.fitting.positions import curves as positions
from beliefprobe.study import anchor_figures, order_figures
from beliefprobe.study.anchor_results import CURVED, profiles
from beliefprobe.study.gallery import Picture
from beliefprobe.study.naming import public_name, short_names
from beliefprobe.study.outputs import Outputs
from beliefprobe.study.records import Experiment
from beliefprobe.study.rendering import write_page
from beliefprobe.study.tables import Analysis


def write(
    path: Path, runs: Sequence[Experiment], outputs: Outputs, export: tuple[Path, str] | None
) -> dict[str, Any]:
    models = [run.settings.model for run in runs]
    names = short_names(models if len(set(models)) == len(runs) else [str(x.path) for x in runs])
    sections = [section_of(run, name) for run, name in zip(runs, names, strict=True)]
    anchored = {x["name"]: x for x in sections if x["kind"] == "anchor" and x["images"]}
    across: dict[str, Any] = {}
    if len(anchored) > 1:
        tables = {name: section["tables"] for name, section in anchored.items()}
        held_out = _held_out_by_model(list(anchored.values()))
        across = {"image": Picture(anchor_figures.side_by_side, tables), "held_out": held_out}
    written = write_page(
        path,
        "experiments",
        outputs,
        sections=sections,
        anchored=anchored,
        across=across,
        export=export,
    )
    return written | ({"held_out_by_model": across["held_out"]} if across else {})


def section_of(run: Experiment, name: str) -> dict[str, Any]:
    results, kind = run.results, run.settings.experiment
    images = {
        "anchor": _anchor_images,
        "order": lambda x: {"orders": Picture(order_figures.orders, x.tables)},
        "text": lambda x: {"forms": Picture(order_figures.forms, x)},
    }[kind](results)
    found = {"result": results.summary, "tables": results.tables, "images": images}
    model = public_name(run.settings.model)
    return {"name": name, "model": model, "kind": kind, "manifest": run.manifest} | found


def _anchor_images(results: Analysis) -> dict[str, Picture]:
    tables = results.tables
    if not results.summary["overall"]:
        return {}
    images = {"positions": Picture(anchor_figures.by_position, results)}
    if len(results.summary["designs"]) > 1:
        images["designs"] = Picture(anchor_figures.other_designs, tables["conditions"])
    if results.summary["attention"]:
        images["privilege"] = Picture(anchor_figures.privilege_and_effect, tables)
        images["forms"] = Picture(order_figures.forms, results)
    if "edits" in tables:
        images["layers"] = Picture(anchor_figures.by_layer, tables)
    return images


def _held_out_by_model(sections: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]] | None:
    """By measure and curve. None unless there are two models, with contexts of one length."""
    if len({x["manifest"].settings.plan["sentences"] for x in sections}) > 1:
        return None
    found = {}
    for measure in CURVED:
        by_model = defaultdict(list)  # Runs of one model are held out together.
        for section in sections:
            if len(x := profiles(section["tables"]["item_effects"], measure)):
                by_model[section["manifest"].subject.weights_hash].append(x)
        if len(by_model) > 1:
            found[measure] = positions.held_out({k: np.concatenate(x) for k, x in by_model.items()})
    return found or None
