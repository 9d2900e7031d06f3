"""The figures of a series: its members against their layers, and against each other."""

from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.study.pages.figures import HELD_OUT_R2, INK, ORANGE, Chart, Panel
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.sweeps.series.result import Series

_USE = "share of the predicted change"


def pictures(result: Series) -> dict[str, Picture]:
    return {"layers": Picture(layers, result), "members": Picture(members, result)}


def layers(result: Series) -> Chart:
    chart, h = Chart(3.6), result.target
    shown = {"r2": (f"Decodability of {h}", HELD_OUT_R2), "use": (f"Use of {h}", _USE)}
    for panel, (key, (title, unit)) in zip(chart.grid(1, 2), shown.items(), strict=True):
        image = panel.heatmap(_cells(result, key), unit, vmin=0, vmax=1)
        panel.describe(title)
        _label(panel, result)
        chart.colorbar(image, ax=panel, label=unit)
    return chart


def members(result: Series) -> Chart:
    chart, every = Chart(3.2), result.members
    leaky = any(x.beta for x in every)
    decoded, used, *leak = chart.grid(1, 2 + leaky)

    def show(panel: Panel, key: str, **style: Any) -> None:
        known = {i: found for i, x in enumerate(every) if (found := getattr(x, key))}
        value, *ends = np.reshape(list(known.values()), (-1, 3)).T
        panel.dots(list(known), value, ends, **style)

    show(decoded, "r2", color=INK, label="the model")
    decoded.dots(
        range(len(every)),
        [x.untrained for x in every],
        color="black",
        marker="_",
        markersize=9,
        label="untrained",
    )
    decoded.describe(f"Decodability of {result.target}", y=HELD_OUT_R2)
    show(used, "use", color=INK, label="the model", shift=-0.12)
    show(used, "response", color=ORANGE, label="flipping the text itself", shift=0.12)
    used.describe(f"Use of {result.target}", y=_USE)
    for panel in leak:
        show(panel, "beta", color=INK, label="the model")
        panel.describe("Each one's own β, where identified", y="β")
    for panel in chart.panels:
        panel.no_effect()
        panel.categories("x", _names(result))
        panel.describe(x=result.by, xlim=(-0.5, len(every) - 0.5))
        _label(panel, result)
    chart.shared_legend("upper center", 3)
    return chart


def _names(result: Series) -> list[str]:
    return [x.name if x.step is None else str(x.step) for x in result.members]


def _label(panel: Panel, result: Series) -> None:
    if result.by == "model" or sum(map(len, _names(result))) > 24:
        for label in panel.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")


def _cells(result: Series, key: str) -> pd.DataFrame:
    """(layer, member). If the models differ in depth, each layer fills its share of the height."""
    table = result.tables["layers"]
    deepest, columns = table.layers.max(), {}
    depths = np.arange(1, deepest + 1) / deepest
    for name, (_, rows) in zip(_names(result), table.groupby("name", sort=False), strict=True):
        own = np.ceil(np.round(depths * rows.layers.iloc[0], 9)).astype(int) - 1
        columns[name] = rows.set_index("layer")[key].reindex(own).to_numpy(float)
    index = pd.Index(range(deepest), name="layer")
    if table.layers.nunique() > 1:
        index = pd.Index(depths.round(2), name="relative depth")
    return pd.DataFrame(columns, index).rename_axis(columns=result.by)
