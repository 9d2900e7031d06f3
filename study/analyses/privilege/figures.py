"""Figures of attention privilege, beside its uniform null."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

from beliefprobe.study.common.tables import Tables, where
from beliefprobe.study.pages.figures import GREEN, GREY, INK, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture

from .result import FORMS, Forms, Privileged, shown_length

FORM_COLOURS = dict(zip(FORMS, (INK, ORANGE, GREEN), strict=True))
_RATIO = "attention ÷ uniform attention"
_RATIO_TICKS = {1 / 16: "1/16", 1 / 4: "1/4", 1: "1", 4: "4", 16: "16"}


def pictures(result: Privileged) -> dict[str, Picture]:
    found = form_pictures(result.forms, result.tables)
    if result.shares is None:
        return found
    return {
        "privilege": Picture(curves, result.tables),
        "heads": Picture(maps, result.tables),
    } | found


def form_pictures(found: Forms | None, tables: Tables) -> dict[str, Picture]:
    return {"forms": Picture(forms, tables, found.unit, name="order-forms")} if found else {}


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


def forms(tables: Tables, unit: str) -> Chart:
    chart = Chart(3.3)
    answer, path, gap = chart.grid(1, 3, whole_x=True)
    length = shown_length(tables["form_spans"])
    spans = where(tables["form_spans"], length=length)
    spans = spans[spans.span.between(1, length)]
    ratios = spans.assign(low=spans.low / spans.uniform, high=spans.high / spans.uniform)
    for panel, source, who in ((answer, "answer", "the last token"), (path, "path", "all tokens")):
        for form, name in FORMS.items():
            rows = where(ratios, form=form, source=source)
            panel.band(rows, "span", "ratio", color=FORM_COLOURS[form], label=name)
        panel.level(1, "uniform attention", linestyle="--", color=GREY)
        panel.describe(f"From {who}", unit, "Φ ÷ uniform", ylim=(0, None))
    gaps = tables["gaps"].sort_values("length")
    for form, name in FORMS.items():
        rows = where(gaps, form=form, attention="measured")
        gap.band(rows, "length", color=FORM_COLOURS[form], series=name)
    null = where(gaps, form="raw", attention="uniform")
    gap.curve(null.length, null.value, "--", color=GREY, series="uniform attention")
    scale = "log" if (gaps.value > 0).all() else "symlog"
    gap.describe("Φ(first token) − Φ(last)", "tokens so far", xscale="log", yscale=scale)
    chart.shared_legend("upper center", 4)
    return chart
