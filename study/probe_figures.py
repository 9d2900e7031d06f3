"""Figures of probes: by layer and head, their beliefs, their learning and their transfer."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from beliefprobe.study.figures import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    band,
    baselines,
    blank,
    heatmap,
    legend,
    literal,
    whole_numbers,
)
from beliefprobe.tasks.buttons.targets import SITES

_BASELINE_LINES = {
    "shuffled": (GREY, ":"),
    "last_observation": (ORANGE, "--"),
    "own_choices": (GREEN, "-."),
    "last_and_own": ("#e69f00", ":"),
    "untrained": ("black", "-"),
    "irrelevant": ("#cc79a7", "-"),
}
_NETWORKS = {"fitted": "The cognitive model", "activations": "Decoded", "untrained": "Untrained"}
# A tetrahedron seen from the side, so that no corner hides another.
_CORNERS = np.array([[0.02, 0.98], [-0.92, -0.38], [0.28, -0.86], [0.9, -0.16]])
_CORNER_COLOURS = np.array([[0.84, 0.37, 0], [0, 0.45, 0.7], [0, 0.62, 0.45], [0.8, 0.47, 0.65]])
_MOST_POINTS = 3000


def _panels(table: pd.DataFrame) -> tuple[Figure, list[tuple[Any, pd.DataFrame]]]:
    """A row of panels per target and a column per site, each with its rows of the table."""
    targets, sites = table.target.unique(), [s for s in SITES if s in set(table.site)]
    figure = blank(0.8 + 2.1 * len(targets))
    grid = figure.subplots(len(targets), len(sites), sharex=True, sharey=True, squeeze=False)
    panels = []
    for (row, column), axes in np.ndenumerate(grid):
        axes.set(title=f"{targets[row]} at the {sites[column]} token")
        whole_numbers(axes)
        panels.append((axes, table[(table.target == targets[row]) & (table.site == sites[column])]))
    return figure, panels


def curves(layers: pd.DataFrame, score: str = "r2") -> Figure:
    figure, panels = _panels(layers)
    for axes, curve in panels:
        band(axes, curve.layer, curve[score], curve.low, curve.high, label="activations", marker="")
        tied = curve[curve.tied]
        axes.plot(
            tied.layer, tied[score], "o", color=INK, markersize=3.5, label="tied with the best"
        )
        baselines(axes, curve, "layer", _BASELINE_LINES, linewidth=1.1)
        label = "held-out R², within round" if score == "r2" else f"held-out {score}"
        axes.set(xlabel="layer", ylabel=label, ylim=(min(-0.1, layers[score].min() - 0.05), 1.03))
        axes.label_outer()
    legend(figure, loc="outside upper center", ncols=4)
    return figure


def by_depth(runs: Mapping[str, pd.DataFrame]) -> Figure:
    """Each run's table of layers for h, with their `depth`."""
    sites = [site for site in SITES if any((x.site == site).any() for x in runs.values())]
    figure = blank(3.2 + 0.07 * len(runs))
    grid = figure.subplots(1, len(sites), sharey=True, squeeze=False)[0]
    colours = colormaps["tab10" if len(runs) <= 10 else "tab20"]
    for axes, site in zip(grid, sites, strict=True):
        for i, (name, layers) in enumerate(runs.items()):
            rows, style = layers[layers.site == site], {"color": colours(i % 20), "marker": ""}
            band(axes, rows.depth, rows.r2, rows.low, rows.high, label=literal(name), **style)
            if "untrained" in rows:
                axes.plot(rows.depth, rows.untrained, ":", label=f"_{name}, untrained", **style)
        axes.set(title=f"h at the {site} token", xlabel="relative depth", xlim=(0, 1.02))
    grid[0].set(
        ylabel="held-out R², within round", ylim=(np.clip(grid[0].get_ylim()[0], -1, -0.1), 1.03)
    )
    legend(figure, loc="outside lower center", ncols=2)
    return figure


def heads(layers: pd.DataFrame) -> Figure:
    figure, panels = _panels(layers)
    for axes, rows in panels:
        if len(rows):
            image = heatmap(axes, rows.pivot_table("r2", "layer", "head"), vmin=0, vmax=1)
        axes.label_outer()
    figure.colorbar(image, ax=figure.axes, label="held-out R², within round")
    return figure


def beliefs(table: pd.DataFrame) -> Figure:
    """Four buttons' beliefs as points in a tetrahedron, coloured by the cognitive model's."""
    figure = blank(3.3)
    points = {
        name: rows.filter(like="belief_") for name, rows in table.groupby("network", sort=False)
    }
    shown = np.s_[:: len(points["fitted"]) // _MOST_POINTS + 1]
    colours = points["fitted"].to_numpy()[shown] @ _CORNER_COLOURS
    for axes, (name, rows) in zip(figure.subplots(1, len(points)), points.items(), strict=True):
        for edge in combinations(_CORNERS, 2):
            axes.plot(*np.transpose(edge), color="#bbbbbb", linewidth=0.8, zorder=0)
        for column, corner in zip(rows, 1.1 * _CORNERS, strict=True):
            axes.text(*corner, column.removeprefix("belief_"), ha="center", va="center")
        where = rows.to_numpy()[shown] @ _CORNERS
        axes.scatter(*where.T, c=colours.clip(0, 1), s=7, linewidths=0, alpha=0.8, rasterized=True)
        axes.set(title=_NETWORKS[name], aspect="equal", xlim=(-1.15, 1.15), ylim=(-1.05, 1.2))
        axes.set_axis_off()
        axes.data = table[table.network == name][shown].filter(regex="^(game|round|belief_.)$")
    return figure


def learning(table: pd.DataFrame) -> Figure:
    figure = blank(2.6)
    axes = figure.subplots()
    for (name, rows), colour in zip(table.groupby("network"), (INK, "black"), strict=False):
        label = f"{name}, layer {rows.layer.iloc[0]}"
        band(axes, rows.games, rows.r2, rows.low, rows.high, color=colour, label=label)
    axes.set(xscale="log", xlabel="training games", ylabel="held-out R², within round")
    axes.set(ylim=(min(-0.1, table.r2.min() - 0.05), 1.03))
    axes.set_xticks(sizes := table.games.unique(), sizes)
    axes.xaxis.set_minor_locator(NullLocator())
    figure.legend(loc="outside right center")
    return figure


def transfer(matrices: pd.DataFrame) -> Figure:
    """A column per axis: the direction's correlation above, the unchanged probe's R² below."""
    by_axis = matrices.groupby("across", sort=False)
    figure = blank(5.6)
    grid = figure.subplots(2, by_axis.ngroups, squeeze=False)
    labels = {"r": "correlation", "r2": "R² of the unchanged probe"}
    for panels, (score, label) in zip(grid, labels.items(), strict=True):
        for axes, (axis, rows) in zip(panels, by_axis, strict=True):
            names = rows.train.unique()
            cells = rows.pivot_table(score, "train", "test").reindex(index=names, columns=names)
            if axis == "wordings":  # Folders' names are too long for ticks.
                cells.index = cells.columns = pd.RangeIndex(1, len(names) + 1)
            cells = cells.rename_axis(index="fitted in", columns="tested in")
            image = heatmap(axes, cells, vmin=-1, vmax=1, cmap="RdBu_r")
            axes.set(title=f"Across {axis}")
        extend = "min" if score == "r2" else "neither"
        figure.colorbar(image, ax=panels, label=label, extend=extend)
    return figure
