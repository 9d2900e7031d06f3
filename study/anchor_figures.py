"""Figures of anchoring: by position, beside attention, and by layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from beliefprobe.study.figures import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    dots,
    legend,
    literal,
    no_effect,
    panels,
    series,
)
from beliefprobe.study.order_figures import FORM_COLOURS
from beliefprobe.study.order_sentences import FORMS
from beliefprobe.study.tables import Analysis, Tables, where

_LABELS = {"shift": "shift", "index": "anchoring index"}


def by_position(results: Analysis) -> Figure:
    tables, (figure, grid) = results.tables, panels(2, 2, height=5.2)
    for axes, (measure, label) in zip(grid, _LABELS.items(), strict=False):
        series(axes, _line(tables, measure), "position", label="all estimates")
        without = _line(tables, f"{measure}_without_copies")
        series(axes, without, "position", color=ORANGE, label="without the anchors' values")
        relevant = where(tables["conditions"], design="relevant", measure=measure)
        _dots(axes, relevant.position, relevant, shift=0.12, color=GREEN, label="a relevant number")
        if curves := results.summary["curves"].get(measure):
            fitted = where(tables["fitted"], measure=measure, curve=curves["best"])
            axes.plot(fitted.position, fitted.value, ":", color="black", label="preferred curve")
            axes.set(title=f"preferred curve: {curves['best'].replace('u_', 'U-')}")
        axes.set(ylabel=label)
    series(grid[2], _line(tables, "information"), "position")
    series(grid[3], _line(tables, "copying"), "position")
    grid[2].set(ylabel="mutual information (nats)")
    grid[3].set(ylabel="share that copies the anchor")
    for axes in grid:
        no_effect(axes)
        axes.set(xlabel="the anchor's position")
    legend(figure, loc="outside upper center", ncols=4)
    return figure


def side_by_side(runs: Mapping[str, Tables]) -> Figure:
    figure, grid = panels(1, 2, height=3.4)
    for axes, measure in zip(grid, ("shift", "shift_without_copies"), strict=True):
        for i, (name, tables) in enumerate(runs.items()):
            label = literal(name)
            series(axes, _line(tables, measure), "position", color=f"C{i}", label=label)
        no_effect(axes)
        axes.set(xlabel="the anchor's position", ylabel=measure.replace("_", " "))
    grid[1].sharey(grid[0])
    legend(figure, loc="outside upper center", ncols=min(len(runs), 4))
    return figure


def privilege_and_effect(tables: Tables) -> Figure:
    figure, grid = panels(1, 3, height=3.3)
    attention = tables["anchor_attention"]
    titles = {
        "path": "Privilege: from all later tokens",
        "answer": "Attention from the answer token",
    }
    for axes, (source, title) in zip(grid, titles.items(), strict=False):
        for form, name in FORMS.items():
            rows = where(attention, form=form, source=source, attention="measured")
            series(axes, rows, "position", color=FORM_COLOURS[form], label=name)
        null = where(attention, form="raw", source=source, attention="uniform")
        axes.plot(null.position, null.value, "--", color=GREY, label="uniform attention")
        axes.set(title=title, ylabel="attention to the number, per head", ylim=(0, None))
    series(grid[2], _line(tables, "shift"), "position", color="black", label="whole effect")
    if "edits" in tables:
        direct = where(tables["edits"], edit="direct_lost")
        series(grid[2], direct, "position", color="#cc79a7", label="through the answer's attention")
    no_effect(grid[2])
    grid[2].set(title="Causal effect", ylabel="shift")
    figure.supxlabel("the anchor's position", size=9)
    legend(figure, loc="outside upper center", ncols=6, columnspacing=1)
    return figure


def by_layer(tables: Tables) -> Figure:
    figure, (probe, patch, windows, heads) = panels(2, 2, height=5.6)
    if (scores := tables.get("probe")) is not None:
        series(probe, scores.rename(columns={"r2": "value"}), "layer", marker="", label="the model")
        for name, style in {"untrained": "-", "shuffled": ":"}.items():
            if name in scores:
                probe.plot(scores.layer, scores[name], style, color=GREY, label=name)
    probe.set(title="Decoding a number at the answer token", xlabel="layer", ylabel="held-out R²")

    edits = tables["edits"]
    for site, colour in {"number": INK, "answer": ORANGE}.items():
        rows = where(edits, edit=f"patch_{site}")
        series(patch, rows, "layer", color=colour, label=f"at the {site}")
    for clean in where(edits, edit="none_matched").value:
        patch.axhline(clean, linestyle="--", color="black", linewidth=1, label="the other text")
    patch.set(title="Patching high into low", xlabel="layer", ylabel="shift")

    lost = where(edits, edit="knockout_lost")
    whole, single = lost[lost["head"].isna()], lost[lost["head"].notna()]
    _lost(windows, whole, [f"{x.layer}–{x.last_layer}" for x in whole.itertuples()])
    _lost(heads, single, [f"L{a} H{b}" for a, b in zip(single.layer, single["head"], strict=True)])
    windows.set(title="Hiding the number from layers", xlabel="layers")
    heads.set(title="Hiding the number from one head", xlabel="layer and head")
    heads.sharey(windows)
    for axes in figure.axes:
        no_effect(axes)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    return figure


def _lost(axes: Any, rows: pd.DataFrame, names: list[str]) -> None:
    _dots(axes, np.arange(len(rows)), rows, color=INK)
    axes.set_xticks(range(len(rows)), names, rotation=90 * (len(rows) > 8))
    axes.set(ylabel="shift lost")


def other_designs(conditions: pd.DataFrame) -> Figure:
    figure, (distance, human) = panels(1, 2, height=3)
    shifts = where(conditions, measure="shift")
    line = shifts[shifts.design.isin(["positions", "distance"])]
    last = line.position.max()
    _two_places(distance, line, "distance", {1: "first", last: f"in position {last}"})
    distance.set(title="Position apart from distance", xlabel="sentences before the question")
    around = shifts[shifts.design.isin(["background", "load"])]
    _two_places(human, around, "load", {1: "before the background", 2: "after it"})
    human.set(title="The two human designs", xlabel="digits to keep in mind", xticks=[0, 2, 6])
    human.sharey(distance)
    for axes in figure.axes:
        no_effect(axes)
        axes.set(ylabel="shift")
        axes.legend(loc="lower center", ncols=2)
    return figure


def _two_places(axes: Any, shifts: pd.DataFrame, x: str, labels: Mapping[int, str]) -> None:
    for (place, label), colour, shift in zip(labels.items(), (INK, ORANGE), (0, 0.1), strict=True):
        rows = where(shifts, position=place).sort_values(x)
        _dots(axes, rows[x], rows, shift=shift, color=colour, linestyle="-", label=label)


def _line(tables: Tables, measure: str) -> pd.DataFrame:
    return where(tables["conditions"], design="positions", measure=measure).sort_values("position")


def _dots(axes: Any, x: Any, rows: pd.DataFrame, **style: Any) -> None:
    dots(axes, x, rows.value, [rows.low, rows.high], marker="s", **style)
