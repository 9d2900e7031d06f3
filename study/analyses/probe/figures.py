"""Figures of probes: by layer and head, their beliefs and their learning."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import NullLocator

from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREEN, GREY, HELD_OUT_R2, INK, ORANGE, Chart, Panel
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.pages.simplex import mixed, simplex

from .result import Probes

SITES = ("decision", "outcome", "answer", "prediction")  # in the order of their panels
_BASELINE_LINES = {
    "shuffled": (GREY, ":"),
    "last_observation": (ORANGE, "--"),
    "own_choices": (GREEN, "-."),
    "last_and_own": ("#e69f00", ":"),
    "last_symbols": (GREEN, "-."),
    "next_token": ("#e69f00", ":"),
    "untrained": ("black", "-"),
    "irrelevant": ("#cc79a7", "-"),
}
_NETWORKS = {"fitted": "The cognitive model", "activations": "Decoded", "untrained": "Untrained"}
_MOST_POINTS = 3000


def pictures(by_hook: Mapping[str, Probes]) -> dict[str, Picture]:
    found = {
        hook: Picture(heads if hook == "z" else curves, probes.tables["layers"])
        for hook, probes in by_hook.items()
    }
    tables = by_hook["resid_post"].tables if "resid_post" in by_hook else {}
    if "rounds" in tables:
        targets = tables["rounds"].target
        first = "h" if targets.eq("h").any() else targets.iloc[0]
        found["rounds"] = Picture(by_round, tables["rounds"][targets == first])
    if "accuracy" in tables:
        found["accuracy"] = Picture(curves, tables["accuracy"], "accuracy")
    if "beliefs" in tables and tables["beliefs"].filter(like="belief_").shape[1] == 4:
        found["beliefs"] = Picture(beliefs, tables["beliefs"])
    if len(tables.get("learning", ())):
        found["learning"] = Picture(learning, tables["learning"])
    return found


def _panels(table: pd.DataFrame) -> tuple[Chart, list[tuple[Panel, pd.DataFrame]]]:
    """A row of panels per target and a column per site, each with its rows of the table."""
    targets, sites = table.target.unique(), [s for s in SITES if s in set(table.site)]
    chart, panels = Chart(0.8 + 2.1 * len(targets)), []
    grid = chart.grid(len(targets), len(sites), whole_x=True, sharex=True, sharey=True)
    for panel, (target, site) in zip(grid, product(targets, sites), strict=True):
        panel.describe(f"{target} at the {site} token")
        panels.append((panel, where(table, target=target, site=site)))
    return chart, panels


def curves(layers: pd.DataFrame, score: str = "r2") -> Chart:
    chart, panels = _panels(layers)
    unit = HELD_OUT_R2 if score == "r2" else f"held-out {score}"
    for panel, rows in panels:
        panel.band(rows, "layer", score, listed=True, label="activations", marker="")
        tied = rows[rows.tied]
        panel.dots(tied.layer, tied[score], markersize=3.5, label="tied with the best")
        panel.baselines(rows, "layer", _BASELINE_LINES, linewidth=1.1)
        panel.describe(x="layer", y=unit, ylim=(min(-0.1, layers[score].min() - 0.05), 1.03))
        panel.label_outer()
    chart.shared_legend("upper center", 4)
    return chart


def by_depth(runs: Mapping[str, pd.DataFrame]) -> Chart:
    """Each run's table of layers for h, with their `depth`."""
    sites = [site for site in SITES if any((x.site == site).any() for x in runs.values())]
    chart = Chart(3.2 + 0.07 * len(runs))
    grid = chart.grid(1, len(sites), sharey=True)
    colours = colormaps["tab10" if len(runs) <= 10 else "tab20"]
    for panel, site in zip(grid, sites, strict=True):
        for i, (name, layers) in enumerate(runs.items()):
            rows, colour = where(layers, site=site), colours(i % 20)
            panel.band(rows, "depth", "r2", listed=True, color=colour, marker="", label=name)
            if "untrained" in rows:
                series = f"{name}, untrained"
                panel.curve(rows.depth, rows.untrained, ":", color=colour, series=series)
        panel.describe(f"h at the {site} token", "relative depth", HELD_OUT_R2, xlim=(0, 1.02))
        panel.label_outer()
    grid[0].set_ylim(np.clip(grid[0].get_ylim()[0], -1, -0.1), 1.03)
    chart.shared_legend("lower center", 2)
    return chart


def heads(layers: pd.DataFrame) -> Chart:
    chart, panels = _panels(layers)
    for panel, rows in panels:
        if len(rows):
            image = panel.heatmap(
                rows.pivot_table("r2", "layer", "head"), HELD_OUT_R2, vmin=0, vmax=1
            )
        panel.label_outer()
    chart.colorbar(image, ax=chart.panels, label=HELD_OUT_R2)
    return chart


def beliefs(table: pd.DataFrame) -> Chart:
    """Four buttons' beliefs as points in a tetrahedron, coloured by the cognitive model's."""
    chart, fitted = Chart(3.3), where(table, network="fitted").filter(like="belief_")
    shown = np.s_[:: len(fitted) // _MOST_POINTS + 1]
    colours, names = mixed(fitted.to_numpy()[shown]), [x.removeprefix("belief_") for x in fitted]
    networks = table.groupby("network", sort=False)
    for panel, (name, rows) in zip(chart.grid(1, networks.ngroups), networks, strict=True):
        points = panel.keep(**rows[shown].filter(regex="^(game|round|belief_.)$"))
        simplex(panel, names, points[fitted.columns].to_numpy(), colours)
        panel.describe(_NETWORKS[name])
    return chart


def by_round(rounds: pd.DataFrame) -> Chart:
    """One target's rows: a column of panels for each site, and a row for each network."""
    sites = [site for site in SITES if site in set(rounds.site)]
    networks = {"r2": "The model", "untrained": "Untrained"}
    shown = [name for name in networks if name in rounds and rounds[name].notna().any()]
    chart = Chart(0.7 + 2.0 * len(shown))
    grid = chart.grid(len(shown), len(sites), sharey=True)
    for panel, (name, site) in zip(grid, product(shown, sites), strict=True):
        cells = where(rounds, site=site).pivot(index="layer", columns="round", values=name)
        image = panel.heatmap(cells, "held-out R²", vmin=0, vmax=1)
        panel.describe(f"{networks[name]}, at the {site} token")
    chart.colorbar(image, ax=chart.panels, label=f"held-out R² for {rounds.target.iloc[0]}")
    return chart


def learning(table: pd.DataFrame) -> Chart:
    chart, lowest = Chart(2.6), min(-0.1, table.r2.min() - 0.05)
    [panel] = chart.grid(1, 1)
    for (name, rows), colour in zip(table.groupby("network"), (INK, "black"), strict=False):
        panel.band(rows, "games", "r2", color=colour, label=f"{name}, layer {rows.layer.iloc[0]}")
    panel.describe(x="training games", y=HELD_OUT_R2, xscale="log", ylim=(lowest, 1.03))
    panel.set_xticks(sizes := table.games.unique(), sizes)
    panel.xaxis.set_minor_locator(NullLocator())
    chart.shared_legend("right center", 1)
    return chart
