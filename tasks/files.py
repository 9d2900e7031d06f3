"""Games on disk: Parquet, CSV as people save it, or the JSON logs of the paper's authors."""

from pathlib import Path

from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History
from beliefprobe.tasks.logs import log_table
from beliefprobe.tasks.sheets import read_table, reading
from beliefprobe.tasks.table import REQUIRED, UNNAMED, from_table
from beliefprobe.tasks.validation import read_json

MAX_BYTES = 500_000_000
SUFFIXES = (".csv", ".tsv", ".parquet", ".json")


def read_games(path: str | Path, game: Game, *, unnamed: str = UNNAMED) -> dict[str, History]:
    """Each agent's games. A message names the file, the row and the cause of any fault."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no run or games table at {path}.")
    with reading(path, max_bytes=MAX_BYTES, fix="split it by agent"):
        if path.suffix.lower() != ".json":
            return from_table(read_table(path, REQUIRED), game, unnamed=unnamed)
        return from_table(log_table(read_json(path, named=False), game), game, unnamed=unnamed)
