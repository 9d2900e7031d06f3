"""The figures of a run's geometry: a column for each layer, and a row for each network."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import HELD_OUT_R2, INK, Chart, Panel
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.pages.simplex import DOTS, mixed, simplex

from .result import Shaped

_NETWORKS = {OWN: ("the model", INK), "untrained": ("untrained", "black")}
_COLUMNS = 6  # layers, evenly spaced


def pictures(result: Shaped) -> dict[str, Picture]:
    found = {"components": Picture(components, result), "geometry": Picture(layers, result)}
    if "simplex" in result.tables:
        found["simplex"] = Picture(beliefs, result.tables["simplex"])
    return found


def _panels(chart: Chart, table: pd.DataFrame) -> Iterator[tuple[Panel, pd.DataFrame]]:
    every, networks = table.layer.unique(), table.network.unique()
    shown = every[np.linspace(0, len(every) - 1, min(_COLUMNS, len(every))).round().astype(int)]
    grid = chart.grid(len(networks), len(shown))
    for panel, (network, layer) in zip(grid, product(networks, shown), strict=True):
        panel.describe(f"{_NETWORKS[network][0]}, layer {layer}")
        rows = where(table, network=network, layer=layer).drop(columns=["network", "layer"])
        yield panel, panel.keep(**rows.round(4))


def components(result: Shaped) -> Chart:
    table = result.tables["components"]
    chart = Chart(0.2 + 1.9 * table.network.nunique())
    for panel, points in _panels(chart, table):
        colours = points.latent if "latent" in points else mixed(_of(points, "true").to_numpy())
        dots = panel.scatter(points.pc1, points.pc2, c=colours, s=4, **DOTS)
        panel.describe(x="PC 1", y="PC 2", xticks=[], yticks=[], box_aspect=1)
    if "latent" in table:
        chart.colorbar(dots, ax=chart.panels, label=result.target)
    return chart


def beliefs(table: pd.DataFrame) -> Chart:
    chart = Chart(0.2 + 1.8 * table.network.nunique())
    for panel, points in _panels(chart, table):
        decoded, colours = _of(points, "belief"), mixed(_of(points, "true").to_numpy())
        simplex(panel, list(decoded), decoded.to_numpy(), colours, size=4)
    return chart


def layers(result: Shaped) -> Chart:
    chart, table = Chart(2.8), result.tables["layers"]
    leading, whole, variance = chart.grid(1, 3, whole_x=True)
    first = f"the first {result.components} components"
    for network, rows in table.groupby("network", sort=False):
        label, colour = _NETWORKS[network]
        for panel, key in ((leading, "r2_components"), (whole, "r2")):
            named = rows.rename(columns={f"{key}_low": "low", f"{key}_high": "high"})
            panel.band(named, "layer", key, color=colour, label=label)
        variance.curve(rows.layer, rows.variance, ".-", color=colour, label=label)
    leading.describe(f"{result.target} from {first}", "layer", HELD_OUT_R2)
    whole.describe(f"{result.target} from the whole layer", "layer", HELD_OUT_R2)
    variance.describe(f"Variance in {first}", "layer", "share")
    for panel in chart.panels:
        panel.set_ylim(min(-0.1, table.r2.min(), table.r2_components.min()), 1.03)
    chart.shared_legend("upper center", 2)
    return chart


def _of(points: pd.DataFrame, prefix: str) -> pd.DataFrame:
    return points.filter(regex=f"^{prefix}_").rename(columns=lambda x: x.partition("_")[2])
