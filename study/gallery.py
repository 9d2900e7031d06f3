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
from matplotlib.figure import Figure

from beliefprobe.study import plotted
from beliefprobe.study.figures import STYLE
from beliefprobe.study.storage import as_csv

FORMATS = ("svg", "pdf")
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Picture:
    """It is drawn when it is first needed."""

    def __init__(self, draw: Callable[..., Figure], *results: Any) -> None:
        self._draw, self._results = draw, results
        subject = draw.__module__.rpartition(".")[2].removesuffix("figures")
        self.name = _slug(
            " ".join([subject, draw.__name__, *(x for x in results if isinstance(x, str))])
        )

    @cached_property
    def figure(self) -> Figure:
        with mpl.rc_context(STYLE):
            return self._draw(*self._results)

    @cached_property
    def data(self) -> pd.DataFrame:
        return plotted.table_of(self.figure)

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
        name += f".{self._taken[name]}" * (self._taken[name] > 1)
        self._pictures[name] = picture
        svg = picture.svg  # This lays it out, which the heatmaps' boxes depend on.
        return {
            "name": name,
            "svg": _address("image/svg+xml", svg),
            "csv": _address("text/csv", picture.csv),
            "heatmaps": plotted.heatmaps_of(picture.figure),
        }

    def files(self, folder: Path, kind: str) -> dict[Path, bytes]:
        """Each picture in that format, and its data."""
        files = {}
        for name, picture in self._pictures.items():
            files[folder / f"{name}.{kind}"] = picture.svg if kind == "svg" else picture.drawn(kind)
            files[folder / f"{name}.csv"] = picture.csv
        return files


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:80]


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
