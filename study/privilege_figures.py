"""Figures of a run's attention privilege, beside its uniform null."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

from beliefprobe.study.figures import GREY, Chart, shown_length
from beliefprobe.study.tables import Tables, where

_RATIO = "attention ÷ uniform attention"
_RATIO_TICKS = {1 / 16: "1/16", 1 / 4: "1/4", 1: "1", 4: "4", 16: "16"}


def curves(tables: Tables) -> Chart:
    chart, spans, length = Chart(3), tables["spans"], shown_length(tables["spans"])
    titles = {"answer": "From the answer token", "path": "From every token of the game"}
    for panel, (source, title) in zip(chart.grid(1, 2, whole_x=True), titles.items(), strict=True):
        rows = _rounds(spans, source, length)
        panel.band(rows, "span", "phi", listed=True, label="measured")
        panel.curve(rows.span, rows.uniform, "--", color=GREY, label="uniform attention")
        if source == "answer":
            panel.curve(rows.span, rows.fair, ":", color="black", label="fair share")
        games = f" ({rows.games.iloc[0]} games)" if len(rows) else ""
        panel.describe(title + games, "round", "Φ", ylim=(0, None))
        panel.legend()
    return chart


def maps(tables: Tables) -> Chart:
    """From the answer token, over the null: by layer and round, and by layer and head."""
    chart, heads, length = Chart(4), tables["heads"], shown_length(tables["spans"])
    rows, layers = _rounds(heads, "answer", length), np.sort(heads.layer.unique())
    every_head = range(heads["head"].max() + 1)
    maps = [
        ("Each round, mean over heads", rows, "span", range(1, length + 1)),
        ("The first round, by head", rows[rows.span == 1], "head", every_head),
        ("The last round, by head", rows[rows.span == length], "head", every_head),
    ]
    panels = chart.grid(1, 3, sharey=True)
    norm = LogNorm(min(_RATIO_TICKS), max(_RATIO_TICKS), clip=True)
    for panel, (title, part, across, columns) in zip(panels, maps, strict=True):
        grid = part.pivot_table("ratio", "layer", across).reindex(index=layers, columns=columns)
        grid = grid.clip(lower=1e-9).rename_axis(columns="round" if across == "span" else across)
        image = panel.heatmap(grid, _RATIO, norm=norm, cmap="RdBu_r")
        panel.describe(title)
        panel.label_outer()
    bar = chart.colorbar(image, ax=panels, label=_RATIO, extend="both")
    bar.set_ticks(list(_RATIO_TICKS), labels=list(_RATIO_TICKS.values()))
    bar.minorticks_off()
    return chart


def _rounds(table: pd.DataFrame, source: str, length: int) -> pd.DataFrame:
    rows = where(table, source=source, length=length)
    return rows[rows.span.between(1, length)]
