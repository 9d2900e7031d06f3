"""Tables as people save them, and messages that name the file."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd
from pyarrow import ArrowException

from beliefprobe.errors import InputError, as_input_error

_PARQUET_FAULTS = (ArrowException, ValueError, LookupError, TypeError)  # also in pandas's metadata
_SEPARATORS = ",;\t|"
_TITLE_LINES = 20


@contextmanager
def reading(path: Path, *, max_bytes: int, fix: str) -> Iterator[None]:
    """Refuses a file that is too large, and names the file in any fault that is found in it."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"the file is over {max_bytes // 10**6} MB; {fix}.")
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"{path}: {cause}. Put a cell that holds the separator in quotes."
        ) from error
    except (InputError, csv.Error, pd.errors.EmptyDataError) as error:
        raise InputError(f"{path}: {error}") from error


def read_table(path: Path, *kinds: Collection[str]) -> pd.DataFrame:
    """The table's cells, indexed by the row numbers that its user sees.

    Its header is the line that has most of one kind's columns. A CSV's separator is in `attrs`.
    """
    if path.suffix.lower() == ".parquet":
        with as_input_error("it is not a Parquet table", *_PARQUET_FAULTS, quote=True):
            table = pd.read_parquet(path)
        return table.set_axis(range(1, len(table) + 1))

    text = path.read_text(encoding="utf-8-sig")
    title_lines, separator = _find_header(text, kinds)
    table = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        skiprows=title_lines,
        header=None,
        dtype="string",
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    ).apply(lambda column: column.fillna("").str.strip())
    table.index += title_lines + 1
    table = table.iloc[1:].set_axis(table.iloc[0], axis=1)
    table = table.loc[(table != "").any(axis=1), table.columns != ""]
    table.attrs = {"separator": separator, "title_lines": title_lines}
    return table


def short_rows(path: Path, table: pd.DataFrame) -> dict[int, list[str]]:
    """The cells of the rows that end before the header does, which `read_table` fills up."""
    if "separator" not in table.attrs:
        return {}
    with path.open(encoding="utf-8-sig") as file:
        lines = islice(file, table.attrs["title_lines"], None)
        records = csv.reader(lines, delimiter=table.attrs["separator"], skipinitialspace=True)
        width = max(i for i, name in enumerate(next(records), 1) if name.strip())
        numbered = enumerate(records, table.attrs["title_lines"] + 2)
        return {
            number: [cell.strip() for cell in cells]
            for number, cells in numbered
            if len(cells) < width and number in table.index
        }


def column_name(cell: object) -> str:
    return re.sub(r"[\s-]+", "_", str(cell).strip().strip('" ').lower())


def _find_header(text: str, kinds: Sequence[Collection[str]]) -> tuple[int, str]:
    """The lines above the header, and the separator."""
    found = [
        (len(set(columns) & set(map(column_name, line.split(separator)))), -i, separator)
        for i, line in enumerate(map(str.strip, islice(io.StringIO(text), _TITLE_LINES)))
        for separator in _SEPARATORS
        for columns in kinds
    ]
    matches, above, separator = max(found, default=(0, 0, ""))
    if matches < 2:
        wanted = "; or ".join(", ".join(columns) for columns in kinds)
        raise InputError(f"found no header line with the columns {wanted}.")
    return -above, separator
