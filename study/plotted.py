"""The numbers in a figure, read back from its marks, so that they are exactly what is shown."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FuncFormatter

from beliefprobe.study.figures import GREEN, GREY, INK, ORANGE

_COLOURS = {INK: "blue", ORANGE: "orange", GREEN: "green", GREY: "grey", "#000000": "black"}
_FIRST = ["panel", "series", "x_name", "x", "x_low", "x_high", "y_name", "y", "y_low", "y_high"]


def table_of(figure: Figure) -> pd.DataFrame:
    """A row for each point, bar and cell. A panel's `data` adds what its marks lack."""
    panels = [x for x in figure.axes if x.get_visible() and x.get_label() != "<colorbar>"]
    labels = {_look(x): _own_label(x) for axes in panels for x in axes.lines if _own_label(x)}
    rows: list[dict[str, Any]] = []
    for number, axes in enumerate(panels, 1):
        panel = {
            "panel": _title(axes, number),
            "x_name": _name(axes, "x"),
            "y_name": _name(axes, "y"),
        }
        for marks in _marks(axes, labels):
            columns = np.broadcast_arrays(*map(np.atleast_1d, marks.values()))
            rows += [
                panel | dict(zip(marks, row, strict=True))
                for row in zip(*(x.tolist() for x in columns), strict=True)
            ]
    table = pd.DataFrame(rows)
    return table[[x for x in _FIRST if x in table] + [x for x in table if x not in _FIRST]]


def heatmaps_of(figure: Figure) -> list[dict[str, Any]]:
    """For each, its cells as text, and its `box` in shares of the drawn figure from the top left:
    from the corner of the first cell to that of the last."""
    found = []
    for axes in figure.axes:
        for image in axes.images:
            left, right, bottom, top = image.get_extent()
            first, last = (bottom, top) if image.origin == "lower" else (top, bottom)
            to_shares = axes.transData + figure.transFigure.inverted()
            box = to_shares.transform([(left, first), (right, last)]) * [1, -1] + [0, 1]
            cells = _cells(axes, image)
            found.append(
                {
                    "box": box.round(5).ravel().tolist(),
                    "columns": [f"{cells.columns.name} {x}" for x in cells.columns],
                    "rows": [f"{cells.index.name} {y}" for y in cells.index],
                    "values": cells.map(lambda x: "none" if pd.isna(x) else f"{x:.3g}")
                    .to_numpy()
                    .tolist(),
                }
            )
    return found


def _marks(axes: Any, labels: dict[tuple[str, str], str]) -> Iterator[dict[str, Any]]:
    """Columns, for one series at a time."""
    x_at, y_at = _reader(axes.xaxis), _reader(axes.yaxis)
    if hasattr(axes, "data"):
        yield dict(axes.data)
    if not axes.axison:
        return
    for line in axes.lines:
        series, (x, y) = _own_label(line) or labels.get(_look(line)), line.get_xydata().T
        if line.get_transform() is axes.transData:
            marks = {
                "series": series or _look(line)[0],
                "x": x,
                "y": y,
                **getattr(line, "columns", {}),
            }
            yield marks | {"x": x_at(marks["x"]), "y": y_at(marks["y"])}
        elif _own_label(line) and y[0] == y[1]:  # A named level, such as chance.
            yield {"series": series, "y": y[0]}
    for bars in axes.containers:
        places = [bar.get_center()[0] for bar in bars]
        yield {"series": bars.get_label(), "x": x_at(places), "y": bars.datavalues}
    for image in axes.images:
        cells = _cells(axes, image)
        x, y = np.meshgrid(cells.columns, cells.index)
        names = {"x_name": cells.columns.name, "y_name": cells.index.name}
        names["value_name"] = _scale_name(image)
        yield names | {"x": x.ravel(), "y": y.ravel(), "value": cells.to_numpy(float).ravel()}


def _cells(axes: Any, image: Any) -> pd.DataFrame:
    if hasattr(image, "cells"):
        return image.cells
    values, (left, *_) = np.ma.filled(image.get_array().astype(float), np.nan), image.get_extent()
    rows = pd.Index(_reader(axes.yaxis)(np.arange(len(values))), name=_name(axes, "y"))
    columns = _reader(axes.xaxis)(np.arange(values.shape[1]) + round(left + 0.5))
    return pd.DataFrame(values, rows, pd.Index(columns, name=_name(axes, "x")))


def _scale_name(image: Any) -> str:
    """The label of its colour bar, which it may share with others in its row of panels."""
    row = image.axes.get_subplotspec() and image.axes.get_subplotspec().rowspan
    others = [x for axes in image.axes.figure.axes for x in axes.images if x.colorbar]
    beside = [x for x in others if x.axes.get_subplotspec().rowspan == row]
    bars = [x.colorbar.ax for x in [image] * bool(image.colorbar) or beside or others]
    return bars[0].get_ylabel() or bars[0].get_xlabel() if bars else ""


def _reader(axis: Any) -> Callable[[Any], Any]:
    """From places to what they stand for: on an axis of names, that of the nearest tick."""
    formatter = axis.get_major_formatter()
    if not isinstance(formatter, FuncFormatter | FixedFormatter):
        return np.asarray
    ticks = axis.get_majorticklocs()
    names = [" ".join(str(x).replace(r"\$", "$").split()) for x in formatter.format_ticks(ticks)]
    if np.allclose(pd.to_numeric(names, errors="coerce"), ticks):
        return np.asarray
    return lambda places: [names[np.abs(ticks - place).argmin()] for place in places]


def _title(axes: Any, number: int) -> str:
    parts = [axes.figure.get_suptitle(), axes.get_title()]
    return f"{number}. {'; '.join(filter(None, parts))}".strip()


def _name(axes: Any, axis: str) -> str:
    """An inner panel leaves its label to the outer one."""
    sharing = getattr(axes, f"get_shared_{axis}_axes")().get_siblings(axes)
    names = (getattr(x, f"get_{axis}label")() for x in (axes, *sharing))
    return " ".join(next(filter(None, names), "").split())


def _own_label(line: Any) -> str:
    """A label that starts with _ is kept out of the legend. matplotlib's own is _child."""
    label = line.get_label().replace(r"\$", "$")
    return "" if label.startswith("_child") else label.lstrip("_")


def _look(line: Any) -> tuple[str, str]:
    return _colour(line.get_color()), f"{line.get_linestyle()}{line.get_marker()}"


def _colour(colour: Any) -> str:
    """What a series without a label goes by."""
    return _COLOURS.get(code := to_hex(colour), code)
