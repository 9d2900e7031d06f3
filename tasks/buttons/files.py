"""Games on disk: Parquet, CSV as people save it, or the JSON logs of the paper's authors."""

from pathlib import Path

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import History
from beliefprobe.tasks.buttons.logs import log_table
from beliefprobe.tasks.buttons.table import REQUIRED, UNNAMED, from_table
from beliefprobe.tasks.reading.sheets import read_table, reading

MAX_BYTES = 500_000_000
SUFFIXES = (".csv", ".tsv", ".parquet", ".json")


def read_games(path: str | Path, game: Game, *, unnamed: str = UNNAMED) -> dict[str, History]:
    """Each agent's games. A message names the file, the row and the cause of any fault."""
    histories, played = read_file(Path(path), game, unnamed)
    if played != game:
        raise InputError(
            f"{path}: this log's game has {played.buttons} buttons, not {game.buttons}."
        )
    return histories


def read_file(path: Path, game: Game, unnamed: str) -> tuple[dict[str, History], Game]:
    """Each agent's games, and their settings: a log states its own number of buttons."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no run or games table at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it by agent"):
        if is_log(path):
            table, game = log_table(read_json(path, named=False), game)
        else:
            table = read_table(path, REQUIRED)
        return from_table(table, game, unnamed=unnamed), game


def is_log(path: Path) -> bool:
    return path.suffix.lower() == ".json"
