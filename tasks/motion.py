"""A table of motion estimates, a row per trial. See docs/switching.md for its columns."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pyarrow import ArrowException

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons import table
from beliefprobe.tasks.reading import cells
from beliefprobe.tasks.reading.sheets import column_name, read_table, reading, short_rows

MAX_BYTES = 100_000_000
_OPENING = 10_000  # characters
_LABELS = {"subject": "subject_id", "session": "session_id", "run": "run_id"}
_NUMBERS = ("trial_index", "motion_direction", "motion_coherence", "prior_mean")
REQUIRED = ("run_id", *_NUMBERS, "estimate_deg")


def read_estimates(source: str | Path | pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each subject's trials in their order: session, run, trial, coherence, stimulus, response.

    The last two are in degrees from the prior's mean, and a missing response is NaN. A table that
    has more of a games table's columns than of these has no such subjects.
    """
    if isinstance(source, pd.DataFrame):
        return _subjects(source) if _lead(source.columns) > 0 else {}
    if _lead(_first_cells(path := Path(source))) < 0:  # A games table has a limit of its own.
        return {}
    with reading(path, max_bytes=MAX_BYTES, fix="split it by subject"):
        rows = read_table(path, REQUIRED, table.REQUIRED)
        # Its cells are all numbers, so one that moved to another column would go unnoticed.
        if _lead(rows.columns) > 0 and (short := short_rows(path, rows)):
            raise InputError(
                f"row {min(short)} has fewer cells than the header, so any of them may be the "
                "missing one. Give it a cell for each column, empty for a missing estimate."
            )
        return read_estimates(rows)


def _lead(names: Iterable[object]) -> int:
    """How many more of them are columns of this table than of a games table."""
    found = set(map(column_name, names))
    return len(found & set(REQUIRED)) - len(found & set(table.REQUIRED))


def _first_cells(path: Path) -> list[str]:
    """The header is among them. There are none in a faulty file, which reading it then names."""
    try:
        if path.suffix.lower() == ".parquet":
            return pq.read_schema(path).names
        with path.open(encoding="utf-8-sig") as file:
            return re.split(r"[,;\t|\n]", file.read(_OPENING))
    except (UnicodeDecodeError, ArrowException):
        return []


def _subjects(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = cells.with_columns(rows, REQUIRED)
    trial, direction, coherence, prior = (_filled(rows, name) for name in _NUMBERS)
    estimate = cells.numbers(rows, "estimate_deg")
    cells.refuse(rows, trial % 1 != 0, lambda i: f"trial_index {trial[i]:g} is not a whole number")
    _check_degrees(rows, "motion_direction", direction)
    _check_degrees(rows, "estimate_deg", estimate)
    if np.all((prior > 0) & (prior < 2 * np.pi) & (prior % 1 != 0)):
        raise InputError("prior_mean looks like radians. Give all angles in degrees.")

    trials = pd.DataFrame({name: _labels(rows, column) for name, column in _LABELS.items()})
    trials["trial"] = trial.astype(int)
    hint = (
        ""
        if {"subject_id", "session_id"} <= set(rows)
        else "; is subject_id or session_id missing?"
    )
    cells.refuse(
        rows, trials.duplicated(), lambda i: f"trial {trial[i]:g} of this run is repeated{hint}"
    )
    trials = trials.assign(
        coherence=coherence,
        stimulus=(direction - prior + 180) % 360 - 180,
        response=(estimate - prior + 180) % 360 - 180,
    ).sort_values([*_LABELS, "trial"])
    return {
        str(name): own.drop(columns="subject").reset_index(drop=True)
        for name, own in trials.groupby("subject")
    }


def _labels(rows: pd.DataFrame, column: str) -> np.ndarray:
    if column not in rows:
        return np.ones(len(rows), int)
    return cells.spelt_alike(rows, column, cells.labels(rows, column))


def _filled(rows: pd.DataFrame, column: str) -> np.ndarray:
    values = cells.numbers(rows, column)
    cells.refuse(rows, ~np.isfinite(values), lambda _: f"{column} must be a number")
    return values


def _check_degrees(rows: pd.DataFrame, name: str, angles: np.ndarray) -> None:
    """Radians, or a code such as 999 for no response, would give a plausible fit."""
    cells.refuse(
        rows,
        np.abs(angles) > 360,
        lambda i: (
            f"{name} {angles[i]:g} is not from −360 to 360 degrees; leave a missing estimate empty"
        ),
    )
    known = angles[np.isfinite(angles)]
    if len(codes := np.unique(known[known < 0])) == 1 and (known > 180).any():
        cause = f"{name} {codes[0]:g} is its only negative value; leave a missing estimate empty"
        cells.refuse(rows, angles < 0, lambda _: cause)
    if len(np.unique(known)) > 1 and np.abs(known).max() <= 2 * np.pi + 0.01:
        raise InputError(f"{name} never exceeds 2π. Give all angles in degrees, not radians.")
