"""The style and strokes of all figures. Figures estimate nothing.

A stroke leaves on its mark what `plotted` could not read back from it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

INK, ORANGE, GREEN, GREY = "#0b5fa5", "#d55e00", "#009e73", "#777777"
STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "svg.hashsalt": "beliefprobe",
}


def blank(height: float) -> Figure:
    """As wide as the page."""
    return Figure(figsize=(9.5, height), layout="constrained")


def whole_numbers(axes: Any) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def no_effect(axes: Any, level: float = 0) -> None:
    axes.axhline(level, color=GREY, linewidth=0.6)


def band(axes: Any, x: Any, y: Any, low: Any, high: Any, **line: Any) -> Any:
    """A curve in its interval."""
    line = {"color": INK, "marker": "o", "markersize": 3.5} | line
    axes.fill_between(x, low, high, color=line["color"], alpha=0.18, linewidth=0)
    [curve] = axes.plot(x, y, **line)
    curve.columns = {"y_low": np.asarray(low, float), "y_high": np.asarray(high, float)}
    return curve


def dots(
    axes: Any,
    at: Any,
    value: Any,
    ends: Any = None,
    *,
    shift: float = 0,
    across: bool = False,
    **style: Any,
) -> Any:
    """Values in their intervals: upright at x, or `across` at y. They are drawn beside that place
    by the `shift`, to keep clear of others."""
    style = {"color": INK, "marker": "o", "markersize": 4, "linestyle": ""} | style
    drawn, (place, measure) = np.asarray(at, float) + shift, ("y", "x") if across else ("x", "y")
    [line] = axes.plot(*((value, drawn) if across else (drawn, value)), **style)
    line.columns = {place: np.atleast_1d(np.asarray(at, float))}
    if ends is not None:
        low, high = np.asarray(ends, float)
        (axes.hlines if across else axes.vlines)(
            drawn, low, high, color=style["color"], linewidth=1.2
        )
        line.columns |= {f"{measure}_low": low, f"{measure}_high": high}
    return line


def series(axes: Any, rows: pd.DataFrame, x: str, **line: Any) -> None:
    """A table's value, low and high along one of its columns, if it has any rows."""
    if len(rows):
        band(axes, *(rows[name].to_numpy(float) for name in (x, "value", "low", "high")), **line)


def baselines(
    axes: Any, rows: pd.DataFrame, x: str, looks: Mapping[str, tuple[str, str]], **line: Any
) -> None:
    """A plain curve for each column of `looks` that has a value, in its colour and line style."""
    for name, (colour, style) in looks.items():
        if name in rows and rows[name].notna().any():
            axes.plot(
                rows[x], rows[name], style, color=colour, label=name.replace("_", " "), **line
            )


def panels(rows: int, columns: int, *, height: float) -> tuple[Figure, list[Any]]:
    """With whole numbers along x."""
    figure = blank(height)
    grid = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in grid:
        whole_numbers(axes)
    return figure, grid


def heatmap(axes: Any, cells: pd.DataFrame, **colours: Any) -> Any:
    """With the table's labels on the axes, its first row at the bottom, and gaps in grey."""
    options = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    image = axes.imshow(cells.to_numpy(float), **options, **colours)
    image.cells = cells
    for axis, labels in ((axes.xaxis, cells.columns), (axes.yaxis, cells.index)):
        ticks = range(0, len(labels), -(-len(labels) // 8))
        axis.set_ticks(ticks, labels[ticks], parse_math=False)
        axis.set_label_text(labels.name)
    axes.set(facecolor="#bbbbbb")
    return image


def literal(name: str) -> str:
    """A user's name as a label. matplotlib reads $ as mathematics, and hides what starts with _."""
    return name.replace("$", r"\$").lstrip("_")


def legend(figure: Figure, **place: Any) -> None:
    """One for all panels, with each label once."""
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    figure.legend(handles=[x for label, x in lines.items() if not label.startswith("_")], **place)


def shown_length(spans: pd.DataFrame) -> int:
    """Games are compared at equal length: the longest that has a third as many as any other."""
    games = spans[spans.source == "path"].groupby("length").games.first()
    return int(games.index[games >= games.max() / 3].max())
