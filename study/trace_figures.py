"""Figures of reasoning: the stages of a trace, and the shift between two runs."""

from typing import Any

from matplotlib.figure import Figure

from beliefprobe.study.figures import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    band,
    baselines,
    heatmap,
    legend,
    literal,
    no_effect,
    panels,
    series,
)
from beliefprobe.study.tables import Analysis, where

_CONTROLS = {"untrained": ("black", "-"), "last_and_own": ("#e69f00", ":")}
_FORKS = {
    "best": (ORANGE, "a most probable button, over chance"),
    "agreement": (GREEN, "the button that it went on to state"),
    "mass": (GREY, "any button"),
}
_KERNELS = {
    "behavioural": ("In the answer", "logits per unit of evidence", 0),
    "encoded": ("In the best layer", "shift of activations, in SDs", 0),
    "attentional": ("From attention", "attention ÷ fair share", 1),
}
_R2 = "held-out R², within round"


def stages(trace: Analysis) -> Figure:
    """A row for each site."""
    sites = trace.tables["stages"].site.unique()
    figure, grid = panels(len(sites), 4, height=0.7 + 2.6 * len(sites))
    for i, site in enumerate(sites):
        *probes, layers, forks = own = grid[4 * i : 4 * i + 4]
        for axes, target in zip(probes, ("h", "p"), strict=True):
            rows = where(trace.tables["stages"], site=site, target=target)
            band(axes, rows.stage, rows.r2, rows.low, rows.high, label="best layer")
            baselines(axes, rows, "stage", _CONTROLS)
            lowest = min(-0.1, max(-1, rows.low.min() - 0.05))
            axes.set(title=f"{target}, before the {site}", ylim=(lowest, 1.03))
        probes[0].set(ylabel=_R2)
        cells = where(trace.tables["layers"], site=site, target="h").pivot_table(
            "r2", "layer", "stage"
        )
        figure.colorbar(heatmap(layers, cells, vmin=0, vmax=1), ax=layers)
        layers.set(title="R² for h")
        for measure, (colour, label) in _FORKS.items():
            rows = where(trace.tables["forks"], site=site, measure=measure)
            series(forks, rows, "stage", color=colour, label=label)
        forks.set(title="A forced answer", ylabel="probability")
        for axes in own:
            axes.set(xlabel="stage of the thought")
    legend(figure, loc="outside lower center", ncols=3)
    return figure


def shift(compared: Analysis) -> Figure:
    """The kernels above, and the probes by depth below."""
    figure, grid = panels(2, 3, height=5.6)
    names = map(literal, compared.summary["fits"])
    styles: dict[str, Any] = {
        run: {"color": colour, "label": name}
        for run, colour, name in zip(("before", "after"), (GREY, INK), names, strict=True)
    }
    for axes, (kernel, (title, unit, nothing)) in zip(grid, _KERNELS.items(), strict=False):
        for run, style in styles.items():
            rows = where(compared.tables["kernels"], kernel=kernel, run=run)
            series(axes, rows, "lag", **style)
        no_effect(axes, nothing)
        axes.set(title=title + ": not measured" * rows.empty, xlabel="rounds ago", ylabel=unit)
    layers = compared.tables["layers"].dropna(subset="layer")
    for axes, target in zip(grid[3:], ("h", "p"), strict=False):
        for run, style in styles.items():
            series(axes, where(layers, target=target, run=run), "depth", marker="", **style)
        axes.set(title=f"{target} at the answer token", xlabel="relative depth", ylabel=_R2)
        axes.set(xticks=[0, 0.5, 1], ylim=(min(-0.1, *axes.get_ylim()), 1.03))
    change, axes = where(layers, target="h", run="change"), grid[-1]
    series(axes, change, "layer", color=ORANGE, marker="")
    no_effect(axes)
    axes.set(title="The change for h", xlabel="layer", ylabel="R²", visible=len(change) > 0)
    legend(figure, loc="outside lower center", ncols=2)
    return figure
