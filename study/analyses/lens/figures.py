"""The figure of the logit lens."""

from itertools import product

import pandas as pd

from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import INK, Chart
from beliefprobe.study.pages.gallery import Picture

from .result import Lensed

_MEASURES = {"r": "correlation, within rounds", "kl": "divergence, in nats"}
_MARKS = {"answer": "Against the model's final answer", "ideal": "Against the ideal observer's"}
_NETWORKS = {OWN: ("the model", INK), "untrained": ("untrained", "black")}


def pictures(result: Lensed) -> dict[str, Picture]:
    return {"lens": Picture(layers, result.tables["layers"])}


def layers(table: pd.DataFrame) -> Chart:
    chart = Chart(4.8)
    grid = chart.grid(2, 2, whole_x=True, sharex=True, sharey="row")
    for panel, (measure, mark) in zip(grid, product(_MEASURES, _MARKS), strict=True):
        key = f"{measure}_{mark}"
        named = table.rename(columns={f"{key}_low": "low", f"{key}_high": "high"})
        for network, (label, colour) in _NETWORKS.items():
            panel.band(where(named, network=network), "layer", key, color=colour, label=label)
        panel.no_effect()
        panel.describe(_MARKS[mark], "layer", _MEASURES[measure])
        panel.label_outer()
    chart.shared_legend("upper center", 2)
    return chart
