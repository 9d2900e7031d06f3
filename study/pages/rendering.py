"""From figures and a template to one self-contained HTML file."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from beliefprobe.study import (
    anchor_sentences,
    causal_sentences,
    fit_sentences,
    order_sentences,
    sentences,
    switching_sentences,
    trace_sentences,
)
from beliefprobe.study.gallery import Gallery
from beliefprobe.study.outputs import Outputs

_WORDS = {
    "words": sentences,
    "say": fit_sentences,
    "tell": causal_sentences,
    "anchoring": anchor_sentences,
    "tracing": trace_sentences,
    "switched": switching_sentences,
    "ordering": order_sentences,
}


def write_page(
    path: Path,
    template: str,
    outputs: Outputs,
    *,
    export: tuple[Path, str] | None = None,
    **values: Any,
) -> dict[str, Any]:
    """`export` is a folder for the page's figures and their data, and the figures' format."""
    templates, gallery = files("beliefprobe.study") / "templates", Gallery()
    loader = jinja2.FunctionLoader(lambda name: (templates / name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    # The page's policy lets this one script run, and no other.
    script = (templates / "page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= _WORDS | {"gallery": gallery, "script": script, "script_hash": digest}
    page = environment.get_template(f"{template}.html.jinja").render(values).encode()
    outputs.write({path: page} | (gallery.files(*export) if export else {}))
    return {"report": str(path)} | ({"figures": str(export[0])} if export else {})
