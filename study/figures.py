"""Figures of probes and privilege, and the style of all. They estimate nothing."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from beliefprobe.study.sentences import BASELINES
from beliefprobe.tasks.targets import SITES

INK, ORANGE, GREY = "#0b5fa5", "#d55e00", "#777777"
STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "beliefprobe",
}
_BASELINE_LINES = dict(
    zip(BASELINES, [(GREY, ":"), (ORANGE, "--"), ("#009e73", "-.")], strict=True)
)
_RATIO_TICKS = {1 / 16: "1/16", 1 / 4: "1/4", 1: "1", 4: "4", 16: "16"}
WIDTH = 9.5


def probe_curves(layers: pd.DataFrame) -> Figure:
    """A row of panels per target, a column per site."""
    targets, sites = layers.target.unique(), [s for s in SITES if s in set(layers.site)]
    figure = Figure(figsize=(WIDTH, 0.6 + 2.3 * len(targets)), layout="constrained")
    panels = figure.subplots(len(targets), len(sites), sharex=True, sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        curve = layers[(layers.target == targets[row]) & (layers.site == sites[column])]
        axes.fill_between(curve.layer, curve.low, curve.high, color=INK, alpha=0.18, linewidth=0)
        axes.plot(curve.layer, curve.r2, color=INK, label="activations")
        tied = curve[curve.tied]
        axes.plot(tied.layer, tied.r2, "o", color=INK, markersize=3.5, label="tied with the best")
        for name, (colour, line) in _BASELINE_LINES.items():
            axes.plot(curve.layer, curve[name], line, color=colour, label=name.replace("_", " "))
        axes.set(title=f"{targets[row]} at the {sites[column]} token", xlabel="layer")
        axes.set(ylabel="held-out R², within round", ylim=(min(-0.1, layers.r2.min() - 0.05), 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.label_outer()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def shown_length(spans: pd.DataFrame) -> int:
    """Games are compared at equal length: the longest that has a third as many as any other."""
    games = spans[spans.source == "path"].groupby("length").games.first()
    return int(games.index[games >= games.max() / 3].max())


def privilege_curves(spans: pd.DataFrame, length: int) -> Figure:
    figure = Figure(figsize=(WIDTH, 3), layout="constrained")
    titles = {"answer": "From the answer token", "path": "From every token of the game"}
    for axes, (source, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        rows = _rounds(spans, source, length)
        axes.fill_between(rows.span, rows.low, rows.high, color=INK, alpha=0.18, linewidth=0)
        axes.plot(rows.span, rows.phi, "o-", color=INK, markersize=3.5, label="measured")
        axes.plot(rows.span, rows.uniform, "--", color=GREY, label="uniform attention")
        if source == "answer":
            axes.plot(rows.span, rows.fair, ":", color="black", label="fair share")
        games = f" ({rows.games.iloc[0]} games)" if len(rows) else ""
        axes.set(title=title + games, xlabel="round", ylabel="Φ", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    return figure


def privilege_maps(heads: pd.DataFrame, length: int) -> Figure:
    """From the answer token, over the null: by layer and round, and by layer and head."""
    figure = Figure(figsize=(WIDTH, 4), layout="constrained")
    rows, layers = _rounds(heads, "answer", length), np.sort(heads.layer.unique())
    every_head = range(heads["head"].max() + 1)
    maps = [
        ("Each round, mean over heads", rows, "span", range(1, length + 1)),
        ("The first round, by head", rows[rows.span == 1], "head", every_head),
        ("The last round, by head", rows[rows.span == length], "head", every_head),
    ]
    panels = figure.subplots(1, 3, sharey=True)
    norm = LogNorm(min(_RATIO_TICKS), max(_RATIO_TICKS), clip=True)
    for axes, (title, part, across, columns) in zip(panels, maps, strict=True):
        grid = part.pivot_table("ratio", "layer", across).reindex(index=layers, columns=columns)
        values = grid.to_numpy(float).clip(min=1e-9)
        image = axes.imshow(
            values,
            norm=norm,
            cmap="RdBu_r",
            origin="lower",
            aspect="auto",
            extent=(columns[0] - 0.5, columns[-1] + 0.5, -0.5, len(layers) - 0.5),
            interpolation="nearest",
        )
        axes.set(title=title, xlabel="round" if across == "span" else across, facecolor="#bbbbbb")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    ticks = range(0, len(layers), -(-len(layers) // 10))
    panels[0].set_yticks(ticks, [layers[i] for i in ticks])
    panels[0].set_ylabel("layer")
    bar = figure.colorbar(image, ax=panels, label="attention ÷ uniform attention", extend="both")
    bar.set_ticks(list(_RATIO_TICKS), labels=list(_RATIO_TICKS.values()))
    bar.minorticks_off()
    return figure


def _rounds(table: pd.DataFrame, source: str, length: int) -> pd.DataFrame:
    return table[
        (table.source == source) & (table.length == length) & table.span.between(1, length)
    ]
