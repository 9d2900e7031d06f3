"""From an analysis's results to the tables and JSON that are stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.study.storage import as_json, as_parquet

Tables = dict[str, pd.DataFrame]
_SUMMARY = "summary.json"


@dataclass(frozen=True)
class Analysis:
    """What one command stored."""

    summary: dict[str, Any]
    tables: Tables

    def _repr_html_(self) -> str:
        parts = (
            f"<h4>{escape(name)}</h4>{x.to_html(max_rows=6)}" for name, x in self.tables.items()
        )
        return "".join(parts)

    def files(self) -> dict[str, bytes]:
        files = {f"{name}.parquet": as_parquet(table) for name, table in self.tables.items()}
        return files | {_SUMMARY: as_json(self.summary)}


def read_analysis(folder: Path, command: str) -> Analysis | None:
    if not (folder / _SUMMARY).is_file():
        return None
    try:
        summary = read_json(folder / _SUMMARY)
        return Analysis(summary, {x.stem: pd.read_parquet(x) for x in folder.glob("*.parquet")})
    except ValueError as error:
        raise InputError(f"{folder} is damaged. Delete it, and repeat {command}.") from error


def stacked(key: str, tables: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """One table, with the key as its first column."""
    return pd.concat(tables, names=[key]).reset_index(0).reset_index(drop=True)


def joined(key: str, results: Mapping[Any, Tables]) -> Tables:
    """Each named table, `stacked` over the results that have it."""
    names = dict.fromkeys(name for tables in results.values() for name in tables)
    return {
        name: stacked(key, {x: tables[name] for x, tables in results.items() if name in tables})
        for name in names
    }


def records(table: pd.DataFrame | None) -> list[dict[str, Any]]:
    """Rows for JSON, with None for NaN."""
    return [] if table is None else json.loads(table.to_json(orient="records", double_precision=15))


def keyed(table: pd.DataFrame, key: str) -> dict[str, dict[str, Any]]:
    """Its `records`, by the value of one column."""
    return {row.pop(key): row for row in records(table)}


def where(table: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    """The rows that have these values."""
    return table[table[list(labels)].eq(pd.Series(labels)).all(axis=1)]
