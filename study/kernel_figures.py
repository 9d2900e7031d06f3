"""The three kernels: by lag beside the fitted curve, and by the game's length and position."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from beliefprobe.study.figures import (
    GREY,
    INK,
    ORANGE,
    band,
    blank,
    heatmap,
    legend,
    no_effect,
    whole_numbers,
)
from beliefprobe.study.sentences import number
from beliefprobe.study.tables import Analysis

_PANELS = {  # title, unit, and the value of no effect
    "behavioural": ("In the answer", "logit change, GREEN to RED", 0),
    "encoded": ("In layer {layer}", "shift of activations, in SDs", 0),
    "attentional": ("From attention", "attention ÷ fair share", 1),
}
_FAINT = 0.01  # of a layer's variance: below it, a kernel's shape is mostly noise


def by_lag(runs: Mapping[str, Analysis]) -> Figure:
    """A row per run. Columns share their scale, so that a faint kernel looks faint."""
    figure = blank(0.5 + 2.7 * len(runs))
    rows = figure.subfigures(len(runs), 1, squeeze=False)[:, 0]
    grid = [row.subplots(1, len(_PANELS), sharex=True) for row in rows]
    for row, panels, (name, analysis) in zip(rows, grid, runs.items(), strict=True):
        beta = analysis.summary["beta"]
        leak = "β is not identified" if beta is None else f"fitted β = {number(beta)}"
        row.suptitle(f"{name}: {leak}", x=0.01, ha="left", weight="bold", parse_math=False)
        for axes, top, kernel in zip(panels, grid[0], _PANELS, strict=True):
            _lags(axes, kernel, analysis.summary)
            if axes is not top:
                axes.sharey(top)
    for axes in grid[0]:
        axes.autoscale(axis="y")
    legend(figure, loc="outside lower center", ncols=2)
    return figure


def _lags(axes: Any, kernel: str, summary: dict[str, Any]) -> None:
    title, unit, nothing = _PANELS[kernel]
    axes.set(title=title.format(**summary), xlabel="rounds ago", ylabel=unit)
    whole_numbers(axes)
    no_effect(axes, nothing)
    axes.update_datalim([(0, 0)])
    if not summary[kernel]:
        axes.text(0.5, 0.6, "not measured", ha="center", color=GREY, transform=axes.transAxes)
        return
    lags = pd.DataFrame(summary[kernel]["lags"], dtype=float)
    band(axes, lags.lag, lags.value, lags.low, lags.high, color=INK, label="measured, 95% interval")
    if summary["beta"] is not None:
        axes.plot(lags.lag, lags.fitted, "--", color=ORANGE, label="fitted memory, (1 − β)^lag")


def by_cell(analysis: Analysis) -> Figure:
    """Position and lag come apart only across the lengths of games."""
    figure = blank(3.4)
    cells = analysis.tables["cells"]
    by_kernel, rounds = cells.groupby("kernel", sort=False), range(1, cells["round"].max() + 1)
    panels = figure.subplots(1, by_kernel.ngroups, sharey=True, squeeze=False)[0]
    for axes, (kernel, rows) in zip(panels, by_kernel, strict=True):
        title, unit, nothing = _PANELS[kernel]
        grid = rows.pivot_table("value", "round", "position").reindex(index=rounds, columns=rounds)
        grid = grid.rename_axis(index="rounds played", columns="round of the observation")
        reach = (rows.value - nothing).abs().max() or 1
        norm = TwoSlopeNorm(nothing, 0 if nothing else -reach, nothing + reach)
        image = heatmap(axes, grid, norm=norm, cmap="RdBu_r")
        figure.colorbar(image, ax=axes, label=unit, location="bottom")
        axes.set(title=title.format(**analysis.summary))
        axes.label_outer()
    return figure


def by_layer(analysis: Analysis) -> Figure:
    figure = blank(3)
    left, right = figure.subplots(1, 2)
    gains = analysis.tables["gains"].pivot_table("value", "layer", "lag")
    image = heatmap(left, gains.rename_axis(columns="rounds ago"), vmin=0)
    figure.colorbar(image, ax=left, label=_PANELS["encoded"][1])
    layers = analysis.tables["layers"]
    right.plot(layers.layer, layers.variance, ".-", color=GREY, label="variance")
    for name, colour in {"rank_one": INK, "alignment": ORANGE}.items():
        shown = layers[name].where(layers.variance > _FAINT)
        right.plot(layers.layer, shown, ".-", color=colour, label=name.replace("_", "-"))
    right.set(xlabel="layer", ylim=(-0.25, 1.25))
    whole_numbers(right)
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure
