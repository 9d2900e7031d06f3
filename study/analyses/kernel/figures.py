"""The three kernels: by lag beside the fitted curve, and by the game's length and position."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.colors import TwoSlopeNorm

from beliefprobe.errors import InputError
from beliefprobe.study.common.text import number
from beliefprobe.study.pages.figures import AS_PANELS, GREY, INK, ORANGE, Chart, Panel
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.study.store.run import Run

from .result import Kernels

_PANELS = {  # title, unit, and the value of no effect
    "behavioural": ("In the answer", "logit change from a flip", 0),
    "encoded": ("In layer {layer}", "shift of activations, in SDs", 0),
    "attentional": ("From attention", "attention ÷ fair share", 1),
}
_FAINT = 0.01  # of a layer's variance: below it, a kernel's shape is mostly noise


def pictures(result: Kernels, name: str) -> dict[str, Picture]:
    found = {"kernels": Picture(by_lag, {name: result})}
    if "cells" in result.tables:
        found["cells"] = Picture(by_cell, result)
    if "gains" in result.tables:
        found["encoding"] = Picture(by_layer, result)
    return found


def write_kernels(path: Path, kernels: Mapping[str, Kernels], runs: Sequence[Run]) -> None:
    """The kernels of those runs, by their names."""
    if not kernels:
        raise InputError("There are no kernels to draw. Run `kernel` on the run first.")
    Outputs("kernels", runs).write({path: Picture(by_lag, kernels).drawn(path.suffix[1:].lower())})


def by_lag(runs: Mapping[str, Kernels]) -> Chart:
    """A row per run. Columns share their scale, so that a faint kernel looks faint."""
    chart = Chart(0.5 + 2.7 * len(runs))
    rows = chart.subfigures(len(runs), 1, squeeze=False)[:, 0]
    grid = [row.subplots(1, len(_PANELS), sharex=True, subplot_kw=AS_PANELS) for row in rows]
    for row, panels, (name, result) in zip(rows, grid, runs.items(), strict=True):
        leak = "β is not identified" if result.beta is None else f"fitted β = {number(result.beta)}"
        heading = f"{name}: {leak}" if result.memory else name
        row.suptitle(heading, x=0.01, ha="left", weight="bold", parse_math=False)
        for panel, top, kernel in zip(panels, grid[0], _PANELS, strict=True):
            panel.heading = heading
            _lags(panel, kernel, result)
            if panel is not top:
                panel.sharey(top)
    for panel in grid[0]:
        panel.autoscale(axis="y")
    chart.shared_legend("lower center", 2)
    return chart


def _lags(panel: Panel, kernel: str, result: Kernels) -> None:
    title, unit, nothing = _PANELS[kernel]
    panel.describe(title.format(layer=result.layer), "rounds ago", unit)
    panel.whole_numbers()
    panel.no_effect(nothing)
    panel.update_datalim([(0, 0)])
    if not (shape := getattr(result, kernel)):
        panel.text(0.5, 0.6, "not measured", ha="center", color=GREY, transform=panel.transAxes)
        return
    lags = pd.DataFrame(shape.lags, dtype=float)
    panel.band(lags, "lag", label="measured, 95% interval")
    if lags.fitted.notna().any():
        label = "fitted memory" if result.memory else "ideal observer, at its fitted weight"
        panel.curve(lags.lag, lags.fitted, "--", color=ORANGE, label=label)


def by_cell(result: Kernels) -> Chart:
    """Position and lag come apart only across the lengths of games."""
    chart, cells = Chart(3.4), result.tables["cells"]
    by_kernel, rounds = cells.groupby("kernel", sort=False), range(1, cells["round"].max() + 1)
    panels = chart.grid(1, by_kernel.ngroups, sharey=True)
    for panel, (kernel, rows) in zip(panels, by_kernel, strict=True):
        title, unit, nothing = _PANELS[kernel]
        grid = rows.pivot_table("value", "round", "position").reindex(index=rounds, columns=rounds)
        grid = grid.rename_axis(index="rounds played", columns="round of the observation")
        reach = (rows.value - nothing).abs().max() or 1
        norm = TwoSlopeNorm(nothing, 0 if nothing else -reach, nothing + reach)
        image = panel.heatmap(grid, unit, norm=norm, cmap="RdBu_r")
        chart.colorbar(image, ax=panel, label=unit, location="bottom")
        panel.describe(title.format(layer=result.layer))
        panel.label_outer()
    return chart


def by_layer(result: Kernels) -> Chart:
    chart, layers, unit = Chart(3), result.tables["layers"], _PANELS["encoded"][1]
    left, right = chart.grid(1, 2, whole_x=True)
    gains = result.tables["gains"].pivot_table("value", "layer", "lag")
    image = left.heatmap(gains.rename_axis(columns="rounds ago"), unit, vmin=0)
    chart.colorbar(image, ax=left, label=unit)
    right.curve(layers.layer, layers.variance, ".-", color=GREY, label="variance")
    for name, colour in {"rank_one": INK, "alignment": ORANGE}.items():
        shown = layers[name].where(layers.variance > _FAINT)
        right.curve(layers.layer, shown, ".-", color=colour, label=name.replace("_", "-"))
    right.describe(x="layer", ylim=(-0.25, 1.25))
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return chart
