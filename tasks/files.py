"""Games on disk: Parquet, CSV as people save it, or the JSON logs of the paper's authors."""

import csv
import io
import json
from itertools import islice
from pathlib import Path

import pandas as pd

from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History
from beliefprobe.tasks.logs import log_table
from beliefprobe.tasks.table import REQUIRED, UNNAMED, from_table

MAX_BYTES = 500_000_000
SUFFIXES = (".csv", ".tsv", ".parquet", ".json")
_SEPARATORS = ",;\t|"
_TITLE_LINES = 20


def read_games(path: str | Path, game: Game, *, unnamed: str = UNNAMED) -> dict[str, History]:
    """Each agent's games. A message names the file, the row and the cause of any fault."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no run or games table at {path}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is over {MAX_BYTES // 10**6} MB; split it by agent.")
        is_log = path.suffix.lower() == ".json"
        table = log_table(json.loads(path.read_bytes()), game) if is_log else read_table(path)
        return from_table(table, game, unnamed=unnamed)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not JSON: {error}.") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8 or Parquet.") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error


def read_table(path: Path) -> pd.DataFrame:
    """The table's cells, indexed by the row numbers that its user sees."""
    if path.suffix.lower() == ".parquet":
        table = pd.read_parquet(path)
        return table.set_axis(range(1, len(table) + 1))

    text = path.read_text(encoding="utf-8-sig")
    title_lines, separator = _find_header(text)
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
    return table.loc[(table != "").any(axis=1), table.columns != ""]


def _find_header(text: str) -> tuple[int, str]:
    """The lines above the header, and the separator."""
    found = [
        (
            len(set(REQUIRED) & {cell.strip(' "').lower() for cell in line.strip().split(sep)}),
            -i,
            sep,
        )
        for i, line in enumerate(islice(io.StringIO(text), _TITLE_LINES))
        for sep in _SEPARATORS
    ]
    matches, above, separator = max(found, default=(0, 0, ""))
    if matches < 2:
        raise ValueError(f"found no header line with the columns {', '.join(REQUIRED)}.")
    return -above, separator
