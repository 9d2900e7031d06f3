"""Joining and selecting tables, and their rows as JSON."""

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


def keyed(table: pd.DataFrame, key: str) -> dict[str, dict[str, Any]]:
    """Its `records`, by the value of one column."""
    return {row.pop(key): row for row in records(table)}


def where(table: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    """The rows that have these values."""
    return table[table[list(labels)].eq(pd.Series(labels)).all(axis=1)]


def merged(old: Tables, new: Tables, keys: list[str]) -> Tables:
    """The new tables, each after those old rows whose `keys` occur in none of the new ones.
    An old table without these columns is left out."""

    def labels(table: pd.DataFrame) -> pd.Series:
        return table[keys].astype("string").fillna("").agg("|".join, axis=1)

    redone = {label for table in new.values() if len(table) for label in labels(table)}
    kept = {
        name: table[~labels(table).isin(redone)] if len(table) else table
        for name, table in old.items()
        if set(keys) <= set(table)
    }
    return new | {
        name: pd.concat([x, new.get(name)], ignore_index=True) for name, x in kept.items()
    }
