"""The style and strokes of all figures. Figures estimate nothing.

A figure is a `Chart` of `Panel`s. A stroke adds rows to its panel and draws those rows, so the
chart's `table` is what the chart shows. What is drawn with matplotlib's own methods is decoration.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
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
HELD_OUT_R2 = "held-out R², within round"
_COLOUR_NAMES = {INK: "blue", ORANGE: "orange", GREEN: "green", GREY: "grey"}
_FIRST = ["panel", "series", "x_name", "x", "x_low", "x_high", "y_name", "y", "y_low", "y_high"]


class Panel(Axes):
    """A stroke takes matplotlib's keywords for a line, and `series`. Its rows go by that `series`,
    or else by its `label` in the legend, or else by its colour."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rows: list[dict[str, Any]] = []
        self.heading = ""  # What stands above this panel and its neighbours.
        self.heatmaps: list[tuple[pd.DataFrame, AxesImage]] = []
        self._words = {"title": "", "xlabel": "", "ylabel": ""}
        self._categories: dict[str, list[str]] = {}

    def describe(self, title: str = "", x: str = "", y: str = "", **settings: Any) -> None:
        """The title and the axes' names, for the picture and the table. `settings` go to `set`."""
        given = {key: text for key, text in zip(self._words, (title, x, y), strict=True) if text}
        self._words |= given
        self.set(**given, **settings)

    def categories(self, axis: str, names: Iterable[str], **text: Any) -> None:
        """The places 0, 1, ... along "x" or "y" stand for these names."""
        names = [name.lstrip("_") for name in names]
        getattr(self, f"set_{axis}ticks")(range(len(names)), map(literal, names), **text)
        if names:
            self._categories[axis] = list(map(one_line, names))

    def whole_numbers(self) -> None:
        self.xaxis.set_major_locator(MaxNLocator(integer=True))

    def no_effect(self, level: float = 0) -> None:
        self.axhline(level, color=GREY, linewidth=0.6)

    def keep(self, **columns: Any) -> pd.DataFrame:
        """Add rows to the table, and return them to be drawn. A single value fills its column."""
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
        rows = pd.DataFrame(dict(zip(columns, arrays, strict=True)))
        self.rows += rows.to_dict("records")
        return rows

    def curve(self, x: Any, y: Any, shape: str = "-", **style: Any) -> None:
        """`shape` is matplotlib's short form for a marker and a line, such as ".--"."""
        series, style = _named(style)
        rows = self.keep(series=series, **_numbers(x=x, y=y))
        self.plot(rows.x, rows.y, shape, **style)

    def band(
        self, table: pd.DataFrame, x: str, y: str = "value", *, listed: bool = False, **style: Any
    ) -> None:
        """Column `y` along column `x`, between `low` and `high`. A table without rows stays out of
        the legend, unless it is `listed`."""
        if table.empty and not listed:
            return
        series, style = _named({"marker": "o", "markersize": 3.5} | style)
        columns = _numbers(x=table[x], y=table[y], y_low=table.low, y_high=table.high)
        rows = self.keep(series=series, **columns)
        shade = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
        self.fill_between(rows.x, rows.y_low, rows.y_high, **shade)
        self.plot(rows.x, rows.y, **style)

    def baselines(
        self, table: pd.DataFrame, x: str, looks: Mapping[str, tuple[str, str]], **style: Any
    ) -> None:
        """A plain curve for each column of `looks` that has a value, in its colour and shape."""
        for name, (colour, shape) in looks.items():
            if name in table and table[name].notna().any():
                label = name.replace("_", " ")
                self.curve(table[x], table[name], shape, color=colour, label=label, **style)

    def dots(
        self,
        at: Any,
        value: Any,
        ends: Any = None,
        *,
        shift: float = 0,
        across: bool = False,
        notes: Mapping[str, str] | None = None,
        **style: Any,
    ) -> None:
        """Values in their intervals: upright at x, or `across` at y. They are drawn beside that
        place by the `shift`, to keep clear of others. `notes` are more columns for the table."""
        series, style = _named({"marker": "o", "markersize": 4, "linestyle": ""} | style)
        place, measure, lines = ("y", "x", self.hlines) if across else ("x", "y", self.vlines)
        columns, low, high = {place: at, measure: value}, f"{measure}_low", f"{measure}_high"
        if ends is not None:
            columns[low], columns[high] = ends
        rows = self.keep(series=series, **_numbers(**columns), **(notes or {}))
        drawn = rows.assign(**{place: rows[place] + shift})
        self.plot(drawn.x, drawn.y, **style)
        if ends is not None:
            lines(drawn[place], drawn[low], drawn[high], color=style["color"], linewidth=1.2)

    def level(self, y: float, label: str, **style: Any) -> None:
        """A named height, such as chance."""
        self.axhline(self.keep(series=label, y=float(y)).y[0], label=label, **style)

    def bars(self, heights: Any, label: str, *, shift: float, **style: Any) -> None:
        """One for each category along x."""
        rows = self.keep(series=label, **_numbers(x=range(len(heights)), y=heights))
        self.bar(rows.x + shift, rows.y, label=label, **style)

    def cells(self, table: pd.DataFrame, value_name: str = "", **look: Any) -> AxesImage:
        """A table as colours, with no ticks of its own. `look` goes to `imshow`."""
        x, y = np.meshgrid(table.columns, table.index)
        names = {"x_name": table.columns.name, "y_name": table.index.name, "value_name": value_name}
        rows = self.keep(**names, x=x.ravel(), y=y.ravel(), value=table.to_numpy(float).ravel())
        image = self.imshow(rows.value.to_numpy().reshape(table.shape), **look)
        self.heatmaps.append((table, image))
        return image

    def heatmap(self, table: pd.DataFrame, value_name: str = "", **colours: Any) -> AxesImage:
        """Cells with the table's labels on the axes, its first row lowest, and gaps in grey."""
        layout = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = self.cells(table, value_name, **layout, **colours)
        for axis, labels in ((self.xaxis, table.columns), (self.yaxis, table.index)):
            ticks = range(0, len(labels), -(-len(labels) // 8))
            axis.set_ticks(ticks, labels[ticks], parse_math=False)
        self.describe(x=table.columns.name, y=table.index.name, facecolor="#bbbbbb")
        return image

    def named_rows(self, number: int) -> list[dict[str, Any]]:
        """The rows with the panel's title and axes, and with categories instead of places."""
        title, x_name, y_name = self._words.values()
        panel = f"{number}. {'; '.join(filter(None, [self.heading, title]))}".strip()
        names = {"panel": panel, "x_name": one_line(x_name), "y_name": one_line(y_name)}
        rows: list[dict[str, Any]] = [names | row for row in self.rows]
        for axis, categories in self._categories.items():
            rows = [row | {axis: categories[round(row[axis])]} for row in rows]
        return rows


class Chart(Figure):
    """As wide as the page."""

    def __init__(self, height: float) -> None:
        super().__init__(figsize=(9.5, height), layout="constrained")

    def grid(self, rows: int, columns: int, *, whole_x: bool = False, **layout: Any) -> list[Panel]:
        """New panels, row by row. `whole_x` puts their ticks along x at whole numbers."""
        grid = self.subplots(rows, columns, squeeze=False, subplot_kw=AS_PANELS, **layout)
        if whole_x:
            for panel in grid.flat:
                panel.whole_numbers()
        return list(grid.flat)

    def mosaic(self, names: Any, **layout: Any) -> Mapping[str, Any]:
        return self.subplot_mosaic(names, subplot_kw=AS_PANELS, **layout)

    def shared_legend(self, place: str, columns: int, **style: Any) -> None:
        """One outside the panels, with each label once."""
        marks = [mark for panel in self.panels for mark in panel.get_legend_handles_labels()[0]]
        handles = list({mark.get_label(): mark for mark in marks}.values())
        style |= {"loc": f"outside {place}", "ncols": columns}
        self.legend(handles=handles, **style)

    @property
    def panels(self) -> list[Panel]:
        return [axes for axes in self.axes if isinstance(axes, Panel) and axes.get_visible()]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point, bar and cell."""
        table = pd.DataFrame(
            row for number, panel in enumerate(self.panels, 1) for row in panel.named_rows(number)
        )
        return table[[x for x in _FIRST if x in table] + [x for x in table if x not in _FIRST]]


AS_PANELS = {"axes_class": Panel}


def literal(name: str) -> str:
    """A user's name as a label. matplotlib reads $ as mathematics, and hides what starts with _."""
    return name.replace("$", r"\$").lstrip("_")


def one_line(text: str) -> str:
    return " ".join(text.split())


def _named(style: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A stroke's keywords as the name of its series, and the keywords for matplotlib."""
    line, label = {"color": INK, **style}, style.get("label", "")
    series = line.pop("series", label) or _COLOUR_NAMES.get(line["color"], line["color"])
    return series.lstrip("_"), line | {"label": literal(label)}


def _numbers(**columns: Any) -> dict[str, np.ndarray]:
    return {name: np.asarray(values, float) for name, values in columns.items()}
