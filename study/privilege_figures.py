"""Figures of a run's attention privilege, beside its uniform null."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from beliefprobe.study.figures import GREY, band, blank, heatmap, shown_length, whole_numbers
from beliefprobe.study.tables import Tables

_RATIO_TICKS = {1 / 16: "1/16", 1 / 4: "1/4", 1: "1", 4: "4", 16: "16"}


def curves(tables: Tables) -> Figure:
    spans, length = tables["spans"], shown_length(tables["spans"])
    figure = blank(3)
    titles = {"answer": "From the answer token", "path": "From every token of the game"}
    for axes, (source, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        rows = _rounds(spans, source, length)
        band(axes, rows.span, rows.phi, rows.low, rows.high, label="measured")
        axes.plot(rows.span, rows.uniform, "--", color=GREY, label="uniform attention")
        if source == "answer":
            axes.plot(rows.span, rows.fair, ":", color="black", label="fair share")
        games = f" ({rows.games.iloc[0]} games)" if len(rows) else ""
        axes.set(title=title + games, xlabel="round", ylabel="Φ", ylim=(0, None))
        whole_numbers(axes)
        axes.legend()
    return figure


def maps(tables: Tables) -> Figure:
    """From the answer token, over the null: by layer and round, and by layer and head."""
    heads, length = tables["heads"], shown_length(tables["spans"])
    figure = blank(4)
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
        grid = grid.clip(lower=1e-9).rename_axis(columns="round" if across == "span" else across)
        image = heatmap(axes, grid, norm=norm, cmap="RdBu_r")
        axes.set(title=title)
        axes.label_outer()
    bar = figure.colorbar(image, ax=panels, label="attention ÷ uniform attention", extend="both")
    bar.set_ticks(list(_RATIO_TICKS), labels=list(_RATIO_TICKS.values()))
    bar.minorticks_off()
    return figure


def _rounds(table: pd.DataFrame, source: str, length: int) -> pd.DataFrame:
    return table[
        (table.source == source) & (table.length == length) & table.span.between(1, length)
    ]
