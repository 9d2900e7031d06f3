"""A table's columns as text, codes and numbers, with messages that name the row.

A table's index names its rows in messages; `read_table` makes it the line numbers of the file.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.tasks.reading.sheets import column_name


def with_columns(table: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    """The table with its columns' names in lower case, if it has rows and those columns."""
    table = table.rename(columns=column_name)
    if missing := [name for name in required if name not in table]:
        raise InputError(f"the table has no column '{missing[0]}'.")
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise InputError(f"the column '{repeated[0]}' is repeated.")
    if table.empty:
        raise InputError("the table has no rows.")
    return table


def text(rows: pd.DataFrame, column: str) -> pd.Series:
    if column not in rows:
        return pd.Series("", index=rows.index, dtype="string")
    with as_input_error(f"the column '{column}' is not UTF-8 text.", UnicodeError):
        return rows[column].astype("string").fillna("").str.strip()


def labels(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Whole numbers if they all are, and otherwise text."""
    names = text(rows, column)
    refuse(rows, names == "", f"the {column} is empty")
    whole = names.str.fullmatch(r"\d{1,15}(\.0+)?").all()
    return names.to_numpy(float).astype(int) if whole else names.to_numpy(str)


def spelt_alike(rows: pd.DataFrame, column: str, names: np.ndarray) -> np.ndarray:
    """The names, unless one has two spellings, which would split its rows between two fits."""
    first = respellings(pd.unique(names))
    refuse(
        rows,
        np.isin(names, list(first)),
        lambda i: f"{column} '{names[i]}' is also spelt '{first[names[i]]}'",
    )
    return names


def respellings(names: Iterable[Any]) -> dict[Any, Any]:
    """Each name that differs from an earlier one only in case or a full stop, with that one."""
    first: dict[str, Any] = {}
    earlier = {
        name: first.setdefault(normalize("NFKC", str(name)).casefold().rstrip("."), name)
        for name in names
    }
    return {name: other for name, other in earlier.items() if name != other}


def codes(rows: pd.DataFrame, column: str, known: dict[str, int]) -> np.ndarray:
    given = text(rows, column)
    found = given.str.upper().map(known)
    options = ", ".join(code or "or empty" for code in known)
    refuse(rows, found.isna(), lambda i: f"{column} '{given.iloc[i]}' is not one of {options}")
    return found.to_numpy(int)


def numbers(rows: pd.DataFrame, column: str) -> np.ndarray:
    """NaN where empty. No value here reaches a thousand, so a comma is a decimal comma."""
    if column in rows and pd.api.types.is_numeric_dtype(rows[column]):
        return rows[column].to_numpy(float, na_value=np.nan)
    given = text(rows, column)
    parsed = pd.to_numeric(given.str.replace(",", "."), errors="coerce")
    values = parsed.to_numpy(float, na_value=np.nan)
    unread = np.isnan(values) & ~given.str.upper().isin(["", "NA", "N/A", "NAN"]).to_numpy(bool)
    refuse(rows, unread, lambda i: f"{column} '{given.iloc[i]}' is not a number")
    return values


def refuse(rows: pd.DataFrame, wrong: ArrayLike, cause: str | Callable[[int], str]) -> None:
    """Names the first wrong row. A cause that quotes the row is a function of its position."""
    if len(found := np.flatnonzero(np.asarray(wrong, dtype=bool))):
        place = f"{rows.index.name or 'row'} {rows.index[found[0]]}"
        raise InputError(f"{place}: {cause if isinstance(cause, str) else cause(int(found[0]))}.")
