"""From figures and a template to one self-contained HTML file."""

import base64
import io
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from beliefprobe.study import (
    anchor_sentences,
    causal_sentences,
    figures,
    fit_sentences,
    order_sentences,
    sentences,
    switching_sentences,
    trace_sentences,
)
from beliefprobe.study.storage import write_file

_WORDS = {
    "words": sentences,
    "say": fit_sentences,
    "tell": causal_sentences,
    "anchoring": anchor_sentences,
    "tracing": trace_sentences,
    "switched": switching_sentences,
    "ordering": order_sentences,
}


def image(draw: Callable[..., Figure], *results: Any) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn('svg', draw, *results)).decode()}"


def drawn(kind: str, draw: Callable[..., Figure], *results: Any) -> bytes:
    file, undated = io.BytesIO(), {"Date": None} if kind == "svg" else None
    with mpl.rc_context(figures.STYLE):
        draw(*results).savefig(file, format=kind, dpi=150, metadata=undated)
    return file.getvalue()


def write_page(path: Path, template: str, **values: Any) -> dict[str, Any]:
    templates = files("beliefprobe.study") / "templates"
    loader = jinja2.FunctionLoader(lambda name: (templates / name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= _WORDS
    write_file(path, environment.get_template(f"{template}.html.jinja").render(values).encode())
    return {"report": str(path)}
