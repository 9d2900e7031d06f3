"""Figures of anchoring: by position, beside attention, and by layer."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from beliefprobe.study.analyses.privilege.figures import FORM_COLOURS, form_pictures
from beliefprobe.study.analyses.privilege.result import FORMS
from beliefprobe.study.common.tables import Tables, where
from beliefprobe.study.pages.figures import GREEN, GREY, INK, ORANGE, Chart, Panel
from beliefprobe.study.pages.gallery import Picture

from .result import Anchored

_POSITION = "the anchor's position"


def pictures(result: Anchored) -> dict[str, Picture]:
    tables, found = result.tables, {"positions": Picture(by_position, result)}
    if len(result.designs) > 1:
        found["designs"] = Picture(other_designs, tables["conditions"])
    if result.attention:
        found["privilege"] = Picture(privilege_and_effect, tables)
    if "edits" in tables:
        found["layers"] = Picture(by_layer, tables)
    return found | form_pictures(result.forms, tables)


def by_position(results: Anchored) -> Chart:
    tables, chart = results.tables, Chart(5.2)
    shift, index, information, copying = chart.grid(2, 2, whole_x=True)
    for panel, measure, unit in ((shift, "shift", "shift"), (index, "index", "anchoring index")):
        panel.band(_line(tables, measure), "position", label="all estimates")
        without = _line(tables, f"{measure}_without_copies")
        panel.band(without, "position", color=ORANGE, label="without the anchors' values")
        rows = where(tables["conditions"], design="relevant", measure=measure)
        _dots(panel, rows.position, rows, shift=0.12, color=GREEN, label="a relevant number")
        if curves := (results.curves or {}).get(measure):
            fitted = where(tables["fitted"], measure=measure, curve=curves.best)
            panel.curve(fitted.position, fitted.value, ":", color="black", label="preferred curve")
            panel.describe(f"preferred curve: {curves.best.replace('u_', 'U-')}")
        panel.describe(x=_POSITION, y=unit)
    information.band(_line(tables, "information"), "position", series="all estimates")
    information.describe(x=_POSITION, y="mutual information (nats)")
    copying.band(_line(tables, "copying"), "position", series="all estimates")
    copying.describe(x=_POSITION, y="share that copies the anchor")
    for panel in chart.panels:
        panel.no_effect()
    chart.shared_legend("upper center", 4)
    return chart


def side_by_side(runs: Mapping[str, Tables]) -> Chart:
    chart = Chart(3.4)
    left, right = chart.grid(1, 2, whole_x=True)
    for panel, measure in ((left, "shift"), (right, "shift_without_copies")):
        for i, (name, tables) in enumerate(runs.items()):
            panel.band(_line(tables, measure), "position", color=f"C{i}", label=name)
        panel.no_effect()
        panel.describe(x=_POSITION, y=measure.replace("_", " "))
    right.sharey(left)
    chart.shared_legend("upper center", min(len(runs), 4))
    return chart


def privilege_and_effect(tables: Tables) -> Chart:
    chart, attention = Chart(3.3), tables["anchor_attention"]
    path, answer, effect = chart.grid(1, 3, whole_x=True)
    for panel, source, title in (
        (path, "path", "Privilege: from all later tokens"),
        (answer, "answer", "Attention from the answer token"),
    ):
        for form, name in FORMS.items():
            rows = where(attention, form=form, source=source, attention="measured")
            panel.band(rows, "position", color=FORM_COLOURS[form], label=name)
        null = where(attention, form="raw", source=source, attention="uniform")
        panel.curve(null.position, null.value, "--", color=GREY, label="uniform attention")
        panel.describe(title, y="attention to the number, per head", ylim=(0, None))
    effect.band(_line(tables, "shift"), "position", color="black", label="whole effect")
    if "edits" in tables:
        direct = where(tables["edits"], edit="direct_lost")
        effect.band(direct, "position", color="#cc79a7", label="through the answer's attention")
    effect.no_effect()
    effect.describe("Causal effect", y="shift")
    chart.supxlabel(_POSITION, size=9)
    chart.shared_legend("upper center", 6, columnspacing=1)
    return chart


def by_layer(tables: Tables) -> Chart:
    chart, edits = Chart(5.6), tables["edits"]
    probe, patch, windows, heads = chart.grid(2, 2, whole_x=True)
    if (scores := tables.get("probe")) is not None:
        probe.band(scores, "layer", "r2", marker="", label="the model")
        probe.baselines(scores, "layer", {"untrained": (GREY, "-"), "shuffled": (GREY, ":")})
    probe.describe("Decoding a number at the answer token", "layer", "held-out R²")

    patch.band(where(edits, edit="patch_number"), "layer", label="at the number")
    patch.band(where(edits, edit="patch_answer"), "layer", color=ORANGE, label="at the answer")
    for clean in where(edits, edit="none_matched").value:
        patch.level(clean, "the other text", linestyle="--", color="black", linewidth=1)
    patch.describe("Patching high into low", "layer", "shift")

    lost = where(edits, edit="knockout_lost")
    whole, single = lost[lost["head"].isna()], lost[lost["head"].notna()]
    _lost(windows, whole, [f"{x.layer}–{x.last_layer}" for x in whole.itertuples()])
    _lost(heads, single, [f"L{a} H{b}" for a, b in zip(single.layer, single["head"], strict=True)])
    windows.describe("Hiding the number from layers", "layers", "shift lost")
    heads.describe("Hiding the number from one head", "layer and head", "shift lost")
    heads.sharey(windows)
    for panel in chart.panels:
        panel.no_effect()
    for panel in (probe, patch):
        if panel.rows:
            panel.legend()
    return chart


def _lost(panel: Panel, rows: pd.DataFrame, names: list[str]) -> None:
    _dots(panel, range(len(rows)), rows)
    panel.categories("x", names, rotation=90 if len(rows) > 8 else 0)


def other_designs(conditions: pd.DataFrame) -> Chart:
    chart, shifts = Chart(3), where(conditions, measure="shift")
    distance, human = chart.grid(1, 2, whole_x=True)
    line = shifts[shifts.design.isin(["positions", "distance"])]
    last = line.position.max()
    _two_places(distance, line, "distance", {1: "first", last: f"in position {last}"})
    distance.describe("Position apart from distance", "sentences before the question", "shift")
    around = shifts[shifts.design.isin(["background", "load"])]
    _two_places(human, around, "load", {1: "before the background", 2: "after it"})
    human.describe("The two human designs", "digits to keep in mind", "shift", xticks=[0, 2, 6])
    human.sharey(distance)
    for panel in chart.panels:
        panel.no_effect()
        panel.legend(loc="lower center", ncols=2)
    return chart


def _two_places(panel: Panel, shifts: pd.DataFrame, x: str, labels: Mapping[int, str]) -> None:
    for (place, label), colour, shift in zip(labels.items(), (INK, ORANGE), (0, 0.1), strict=True):
        rows = where(shifts, position=place).sort_values(x)
        _dots(panel, rows[x], rows, shift=shift, color=colour, linestyle="-", label=label)


def _line(tables: Tables, measure: str) -> pd.DataFrame:
    return where(tables["conditions"], design="positions", measure=measure).sort_values("position")


def _dots(panel: Panel, x: Any, rows: pd.DataFrame, **style: Any) -> None:
    panel.dots(x, rows.value, [rows.low, rows.high], marker="s", **style)
