"""What commands return and store, read as a user could."""

import html
import re
from pathlib import Path

import pandas as pd

STORED = Path(__file__).parent / "study" / "stored"  # a folder of each released format


def printed(result):
    """The sentences of a command's result, as a notebook shows them."""
    return html.unescape(re.sub("<[^>]+>", "", result._repr_html_()))


def page_of(result):
    """The report that a command wrote."""
    return Path(result["report"]).read_text(encoding="utf-8")


def snapshot(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def where(table, **labels):
    """The rows that have these values."""
    return table[table[list(labels)].eq(pd.Series(labels)).all(axis=1)]
