"""From figures and a template to one self-contained HTML file."""

import base64
import hashlib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import jinja2

from beliefprobe.study.common import text
from beliefprobe.study.pages.gallery import Gallery
from beliefprobe.study.pages.outputs import Outputs

_STUDY = Path(__file__).parents[1]  # A template goes by its path from here, or by its whole path.


def write_page(
    path: Path,
    template: str,
    outputs: Outputs,
    values: Mapping[str, Any],
    export: tuple[Path, str] | None = None,
) -> None:
    """`export` is a folder for the page's figures and their data, and the figures' format."""
    loader, gallery = jinja2.FunctionLoader(_read), Gallery()
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    script = _read("pages/page.js")  # The page's policy lets this one script run, and no other.
    environment.globals |= {
        "words": text,
        "text_of": lambda analysis: import_module(f"beliefprobe.study.analyses.{analysis}.text"),
        "gallery": gallery,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    page = environment.get_template(f"{template}.html.jinja").render(values).encode()
    outputs.write({path: page} | (gallery.files(*export) if export else {}))


def _read(name: str) -> str:
    return (_STUDY / name).read_text(encoding="utf-8")
