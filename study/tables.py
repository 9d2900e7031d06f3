"""From an analysis's results to the tables and JSON that are stored."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

Tables = dict[str, pd.DataFrame]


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
