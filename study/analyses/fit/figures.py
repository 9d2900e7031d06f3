"""The figure of `recover`. Those of a fit are in study/fit_figures.py, where users import them."""

import numpy as np
import pandas as pd

from beliefprobe.study.common.record import has_interval
from beliefprobe.study.pages.figures import GREY, INK, ORANGE, Chart

from .result import Recovery


def recovery(result: Recovery) -> Chart:
    trials, models = [x for x in result.trials if x.identified], result.models
    symbols = {"beta": "β", "kappa_s": "κ_s", "kappa_f": "κ_f", "log_theta": "log θ"}
    chart, wide = Chart(8.5 if models else 2.6), ["models"] * len(symbols)
    panels = chart.mosaic([list(symbols), wide, wide] if models else [list(symbols)])
    for name, symbol in symbols.items():
        for trial in trials:
            truth, found = getattr(trial, f"{name}_true"), getattr(trial, name)
            if found and has_interval(found):
                colour = INK if found.low <= truth <= found.high else ORANGE
                panels[name].dots(truth, found.value, found[1:], color=colour, markersize=2.5)
        panels[name].axline((0, 0), slope=1, color=GREY, linewidth=0.6, zorder=0)
        panels[name].describe(x=f"true {symbol}", y=f"fitted {symbol}")
    if models:
        panel, counts = panels["models"], np.array([list(row.values()) for row in models.values()])
        cells = pd.DataFrame(counts, list(models), list(models))
        cells = cells.rename_axis(index="planted model", columns="preferred model")
        panel.cells(cells, cmap="Blues", vmin=0, vmax=1.6 * result.repeats)
        for row, column in zip(*counts.nonzero(), strict=True):
            panel.text(column, row, counts[row, column], ha="center", va="center")
        panel.set_xticks(range(len(models)), models, rotation=45, ha="right")
        panel.set_yticks(range(len(models)), models)
        panel.describe(x=cells.columns.name, y=cells.index.name)
    return chart
