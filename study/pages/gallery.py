"""A figure with its data: on a page, in a notebook, or as files."""

import base64
import io
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.image import AxesImage

from beliefprobe.study.pages.figures import STYLE, Chart
from beliefprobe.study.store.files import as_csv

FORMATS = ("svg", "pdf")
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Picture:
    """It is drawn when it is first needed. Without a `name`, its files go by `draw`'s."""

    def __init__(self, draw: Callable[..., Chart], *results: Any, name: str | None = None) -> None:
        self._draw, self._results = draw, results
        subject = draw.__module__.removesuffix("figures").rstrip("._").rpartition(".")[2]
        words = [subject, draw.__name__, *(x for x in results if isinstance(x, str))]
        self.name = _slug(name or " ".join(words))

    @cached_property
    def figure(self) -> Chart:
        with mpl.rc_context(STYLE):
            return self._draw(*self._results)

    @cached_property
    def data(self) -> pd.DataFrame:
        return self.figure.table

    @cached_property
    def svg(self) -> bytes:
        return self.drawn("svg")

    @cached_property
    def csv(self) -> bytes:
        return as_csv(self.data)

    def drawn(self, kind: str, *, dpi: int = 150) -> bytes:
        file = io.BytesIO()
        with mpl.rc_context(STYLE):
            self.figure.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.drawn("png", dpi=90)


class Gallery:
    """The pictures of one page, by the names that their files get."""

    def __init__(self) -> None:
        self._pictures: dict[str, Picture] = {}
        self._part, self._taken = "", Counter[str]()

    def enter(self, part: str) -> str:
        """The pictures from here on are of this run or agent."""
        self._part = _slug(part)
        return ""

    def hang(self, picture: Picture) -> dict[str, Any]:
        """What the page needs of it."""
        name = "-".join(filter(None, [self._part, picture.name]))
        self._taken[name] += 1
        if self._taken[name] > 1:
            name += f".{self._taken[name]}"
        self._pictures[name] = picture
        svg = picture.svg  # This lays it out, which the heatmaps' boxes depend on.
        return {
            "name": name,
            "svg": _address("image/svg+xml", svg),
            "csv": _address("text/csv", picture.csv),
            "heatmaps": [_hover(*x) for panel in picture.figure.panels for x in panel.heatmaps],
        }

    def files(self, folder: Path, kind: str) -> dict[Path, bytes]:
        """Each picture in that format, and its data."""
        files = {}
        for name, picture in self._pictures.items():
            files[folder / f"{name}.{kind}"] = picture.svg if kind == "svg" else picture.drawn(kind)
            files[folder / f"{name}.csv"] = picture.csv
        return files


def _hover(cells: pd.DataFrame, image: AxesImage) -> dict[str, Any]:
    """A heatmap's cells as text, and its `box` in shares of the drawn figure from the top left:
    from the corner of the first cell to that of the last."""
    left, right, bottom, top = image.get_extent()
    first, last = (bottom, top) if image.origin == "lower" else (top, bottom)
    to_shares = image.axes.transData + image.axes.figure.transFigure.inverted()
    box = to_shares.transform([(left, first), (right, last)]) * [1, -1] + [0, 1]
    return {
        "box": box.round(5).ravel().tolist(),
        "columns": [f"{cells.columns.name} {x}" for x in cells.columns],
        "rows": [f"{cells.index.name} {y}" for y in cells.index],
        "values": cells.map(lambda x: "none" if pd.isna(x) else f"{x:.3g}").to_numpy().tolist(),
    }


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:80]


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
