"""Shards: folders of finished games, each written once. See docs/run-folder.md."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError, safe_open

from beliefprobe.study.manifest import Settings
from beliefprobe.study.storage import Content, as_parquet, contents, write_folder
from beliefprobe.tasks import History, to_table

if TYPE_CHECKING:
    from torch import Tensor

    from beliefprobe.experiments.play import Played

GAMES, READOUTS, TENSORS = "games.parquet", "readouts.parquet", "tensors.safetensors"
FLIPS, TRACES = "flips.parquet", "traces.parquet"
_ATTENTION = ("received", "uniform")  # kept for every layer and site, as privilege sums over them


def write_shard(run: Path, games: Sequence["Played"], settings: Settings) -> None:
    """A shard is named after its first game, which no other shard holds."""
    rows, traces, game = [], [], settings.game
    parts: dict[str, list[Tensor]] = {}
    for played in games:
        for readout in played.readouts:
            number, site = played.history.games[0], readout.site
            rows.append(
                (site, number, readout.round, readout.mass, readout.tokens.astype(np.int32))
            )
            if trace := readout.trace:
                place = {"site": site, "game": number, "round": readout.round}
                choice = game.letters[trace.choice] if trace.choice >= 0 else "OTHER"
                traces.append(
                    place | trace._asdict() | {"choice": choice, "forks": trace.forks.tolist()}
                )
            for name, tensor in readout.tensors.items():
                if name not in _ATTENTION:
                    if site not in settings.sites:
                        continue
                    tensor = tensor[settings.layers] if settings.layers else tensor
                parts.setdefault(f"{site}.{name}", []).append(tensor)
    history = History.join([played.history for played in games])
    files: dict[str, Content] = {
        GAMES: as_parquet(to_table(history, game, agent=settings.model)),
        READOUTS: as_parquet(
            pd.DataFrame(rows, columns=["site", "game", "round", "mass", "tokens"])
        ),
        TENSORS: partial(_save, parts),
    }
    if traces:
        files[TRACES] = as_parquet(pd.DataFrame(traces))
    write_folder(run / "shards" / f"{history.games[0]:07d}", files)


def _save(parts: dict[str, list["Tensor"]], path: Path) -> None:
    """Layers come first, so that one layer is one stretch of the file."""
    import torch
    from safetensors.torch import save_file

    try:
        save_file({name: torch.stack(rows, dim=1) for name, rows in parts.items()}, path)
    except SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from error


def write_flips(folder: Path, effects: pd.DataFrame) -> None:
    """Named after its first flip, which no other shard holds."""
    name = f"{effects.game.iloc[0]:07d}{effects.flipped.iloc[0]:03d}"
    write_folder(folder / "shards" / name, {FLIPS: as_parquet(effects)})


class Shards:
    """The shards that a run had when it was opened."""

    def __init__(self, run: Path) -> None:
        self._folders = [path for path in contents(run / "shards") if path.name.isdigit()]

    def __len__(self) -> int:
        return len(self._folders)

    def verify(self) -> None:
        """Each file's index gives its length, so this finds one that was cut short."""
        for folder in self._folders:
            for path in (folder / GAMES, folder / READOUTS, *folder.glob(TRACES)):
                with _naming(path):
                    pq.read_metadata(path)
            with _naming(folder / TENSORS), safe_open(folder / TENSORS, "numpy"):
                pass

    def table(self, name: str = GAMES) -> pd.DataFrame:
        table = pa.concat_tables(self._tables(name)).to_pandas()
        return table.sort_values("game", kind="stable", ignore_index=True)

    @cached_property
    def readouts(self) -> pd.DataFrame:
        """site, game, round, mass and shard, in the order in which they are stored."""
        tables = self._tables(READOUTS, ["site", "game", "round", "mass"])
        shard = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        return pa.concat_tables(tables).to_pandas().assign(shard=shard)

    def rows(self, site: str) -> pd.DataFrame:
        return self.readouts[self.readouts.site == site]

    def tokens(self, row: int) -> list[int]:
        """The tokens of one row of `readouts`."""
        shard = self.readouts.shard[row]
        with _naming(path := self._folders[shard] / READOUTS):
            tokens = pq.ParquetFile(path).read(["tokens"])["tokens"]
        return tokens[row - int(self.readouts.shard.searchsorted(shard))].as_py()

    def texts(self, game: int) -> dict[tuple[str, int], np.ndarray]:
        """The tokens of each of a game's readouts, by site and round."""
        shard = self.readouts.shard[self.readouts.game == game].iloc[0]
        with _naming(path := self._folders[shard] / READOUTS):
            rows = pd.read_parquet(path, filters=[("game", "==", game)])
        return dict(zip(zip(rows.site, rows["round"], strict=True), rows.tokens, strict=True))

    def layer(self, site: str, names: Sequence[str], layer: Any) -> list[np.ndarray]:
        """One layer of each named tensor, as float32, in the order of game and round.

        `layer` may go on to index the tensor's later axes, but for the rows.
        """
        rows = self.rows(site)
        if rows.empty:
            raise ValueError(f"Nothing was read at the {site} token of these games.")
        place = np.lexsort([rows["round"], rows.game]).argsort()
        arrays: dict[str, np.ndarray] = {}
        for shard, at in pd.Series(place).groupby(rows.shard.to_numpy()).indices.items():
            path = self._folders[shard] / TENSORS
            with _naming(path), safe_open(path, "pt") as file:
                for name in names:
                    part = file.get_slice(f"{site}.{name}")[layer].float().numpy()
                    if name not in arrays:
                        arrays[name] = np.empty((len(place), *part.shape[1:]), dtype=np.float32)
                    arrays[name][place[at]] = part
        return list(arrays.values())

    def _tables(self, name: str, columns: list[str] | None = None) -> list[Any]:
        if not self._folders:
            raise ValueError("This run has no finished game yet. Repeat its command to resume it.")
        tables = []
        for folder in self._folders:
            with _naming(folder / name):
                tables.append(pq.ParquetFile(folder / name).read(columns, use_threads=False))
        return tables


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, pa.ArrowInvalid, FileNotFoundError) as error:
        raise ValueError(
            f"{path} is damaged or missing. Delete the folder {path.parent} and repeat the run's "
            "command to play its games again."
        ) from error
