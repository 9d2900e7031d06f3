"""Shards: folders of finished games, each written once. See docs/run-folder.md."""

import errno
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError, safe_open

from beliefprobe.errors import InputError
from beliefprobe.study.store.checksums import DamageError, Sealed, checksum, write_sealed
from beliefprobe.study.store.files import Content, as_json, as_parquet, contents
from beliefprobe.study.store.manifest import Settings
from beliefprobe.tasks.protocol import Task

if TYPE_CHECKING:
    from torch import Tensor

    from beliefprobe.experiments.seat import Recording

GAMES, READOUTS, TENSORS = "games.parquet", "readouts.parquet", "tensors.safetensors"
FLIPS, TRACES = "flips.parquet", "traces.parquet"
_ATTENTION = ("received", "uniform")  # kept for every layer and site, as privilege sums over them


def write_shard(run: Path, games: Sequence["Recording"], settings: Settings, task: Task) -> None:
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
    history = games[0].history.join([played.history for played in games])
    files: dict[str, Content] = {
        GAMES: as_parquet(task.to_table(history, agent=settings.model)),
        READOUTS: as_parquet(
            pd.DataFrame(rows, columns=["site", "game", "round", "mass", "tokens"])
        ),
        TENSORS: partial(_save, parts),
    }
    if traces:
        files[TRACES] = as_parquet(pd.DataFrame(traces))
    write_sealed(run / "shards" / f"{history.games[0]:07d}", files)


def _save(parts: dict[str, list["Tensor"]], path: Path) -> None:
    """Layers come first, so that one layer is one stretch of the file. Each has a checksum of its
    own in the header, so that it can be checked without reading the others."""
    import torch
    from safetensors.torch import save_file

    tensors = {name: torch.stack(rows, dim=1).cpu() for name, rows in parts.items()}
    sums = {name: " ".join(map(_checksum, layers)) for name, layers in tensors.items()}
    try:
        save_file(tensors, path, metadata=sums)
    except SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from error


def _checksum(layer: "Tensor") -> str:
    import torch

    return checksum(layer.contiguous().view(torch.uint8).numpy())


def write_flips(folder: Path, effects: pd.DataFrame) -> None:
    """Named after its first flip, which no other shard holds."""
    name = f"{effects.game.iloc[0]:07d}{effects.flipped.iloc[0]:03d}"
    write_sealed(folder / "shards" / name, {FLIPS: as_parquet(effects)})


class Shards:
    """The shards that a run had when it was opened. Whatever is read from them is checked."""

    def __init__(self, run: Path, *, sealed: bool, without: Collection[Path] = ()) -> None:
        folders = [x for x in contents(run / "shards") if x.name.isdigit() and x not in without]
        self._shards = [Sealed(folder, required=sealed) for folder in folders]
        self._of_flips = run.parts[-2:] == ("controls", "flips")

    def __len__(self) -> int:
        return len(self._shards)

    @property
    def checksum(self) -> str:
        """Of all their names, and of the checksums that they have."""
        return checksum(as_json({shard.path.name: shard.sums for shard in self._shards}))

    def verify(self, *, thorough: bool) -> None:
        for shard in self._shards:
            self._verify(shard, thorough)

    def damaged(self, *, thorough: bool) -> list[Path]:
        found = []
        for shard in self._shards:
            try:
                self._verify(shard, thorough)
            except DamageError:
                found.append(shard.path)
        return found

    def _verify(self, shard: Sealed, thorough: bool) -> None:
        if shard.sums:
            shard.verify(thorough=thorough)
        elif self._of_flips:
            _table(shard, FLIPS)
        else:
            _verify_unsealed(shard, thorough)

    def beyond(self, games: Collection[int]) -> list[Path]:
        """The sound shards that hold any other game than these."""
        name, damaged = FLIPS if self._of_flips else GAMES, self.damaged(thorough=True)
        sound = [shard for shard in self._shards if shard.path not in damaged]
        allowed = set(games)
        return [x.path for x in sound if set(_table(x, name, ["game"])[0].to_pylist()) - allowed]

    def table(self, name: str = GAMES) -> pd.DataFrame:
        table = self._joined(name).drop(columns="shard")
        return table.sort_values("game", kind="stable", ignore_index=True)

    @cached_property
    def readouts(self) -> pd.DataFrame:
        """site, game, round, mass and shard, in the order in which they are stored."""
        return self._joined(READOUTS, ["site", "game", "round", "mass"])

    def rows(self, site: str) -> pd.DataFrame:
        return self.readouts[self.readouts.site == site]

    def tokens(self, row: int) -> list[int]:
        """The tokens of one row of `readouts`."""
        shard = self.readouts.shard[row]
        tokens = _table(self._shards[shard], READOUTS, ["tokens"])["tokens"]
        return tokens[row - int(self.readouts.shard.searchsorted(shard))].as_py()

    def texts(self, game: int) -> dict[tuple[str, int], np.ndarray]:
        """The tokens of each of a game's readouts, by site and round; of forks, the first."""
        shard = self.readouts.shard[self.readouts.game == game].iloc[0]
        rows = _table(self._shards[shard], READOUTS).to_pandas()
        rows = rows[rows.game == game].drop_duplicates(["site", "round"])
        return dict(zip(zip(rows.site, rows["round"], strict=True), rows.tokens, strict=True))

    def layer(
        self, site: str, names: Sequence[str], layer: int, stage: int | None = None
    ) -> list[np.ndarray]:
        """One layer of each named tensor, as float32, in the order of game and round."""
        rows = self.rows(site)
        if rows.empty:
            raise InputError(f"Nothing was read at the {site} token of these games.")
        place = np.lexsort([rows["round"], rows.game]).argsort()
        arrays: dict[str, np.ndarray] = {}
        for shard, at in pd.Series(place).groupby(rows.shard.to_numpy()).indices.items():
            for name in names:
                whole = _layer(self._shards[shard].path / TENSORS, f"{site}.{name}", layer)
                part = (whole if stage is None else whole[:, stage]).float().numpy()
                if name not in arrays:
                    arrays[name] = np.empty((len(place), *part.shape[1:]), dtype=np.float32)
                arrays[name][place[at]] = part
        return list(arrays.values())

    def _joined(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        if not self._shards:
            raise InputError("This run has no finished game yet. Repeat its command to resume it.")
        tables = [_table(shard, name, columns) for shard in self._shards]
        shard = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        rows = pa.concat_tables(tables).to_pandas().assign(shard=shard)
        self._refuse_repeats(rows, ["game", "flipped"] if name == FLIPS else ["game"])
        return rows

    def _refuse_repeats(self, rows: pd.DataFrame, key: list[str]) -> None:
        """A game that counts twice narrows every interval."""
        held = rows[[*key, "shard"]].drop_duplicates()
        if len(twice := held[held.duplicated(key, keep=False)].sort_values([*key, "shard"])):
            one, other = (self._shards[i].path for i in twice.shard.iloc[:2])
            raise InputError(
                f"Game {twice.game.iloc[0]} occurs twice: in {one} and in {other}. Move the shard "
                "that was copied in out of the run."
            )


def _table(shard: Sealed, name: str, columns: list[str] | None = None) -> Any:
    content = pa.BufferReader(shard.read(name))
    with _naming(shard.path / name):
        return pq.ParquetFile(content).read(columns, use_threads=False)


def _layer(path: Path, name: str, layer: int) -> "Tensor":
    with _naming(path), safe_open(path, "pt") as file:
        tensor, sums = file.get_slice(name)[layer], file.metadata()
    if sums:
        sound = _checksum(tensor) in sums.get(name, "").split()[layer : layer + 1]
    else:  # Without checksums, zeros still show: no residual stream is ever all zero.
        sound = not name.endswith("resid_post") or bool(tensor.any(-1).all())
    if not sound:
        raise DamageError(path)
    return tensor


def _verify_unsealed(shard: Sealed, thorough: bool) -> None:
    """Each file's index gives its length, so this finds one that was cut short."""
    for name in (GAMES, READOUTS, *(path.name for path in shard.path.glob(TRACES))):
        _table(shard, name, None if thorough else [])
    with _naming(path := shard.path / TENSORS), safe_open(path, "numpy") as file:
        names = file.keys()
        depths = {x: file.get_slice(x).get_shape()[0] for x in names if x.endswith("resid_post")}
    if thorough:
        for name, depth in depths.items():
            for layer in range(depth):
                _layer(path, name, layer)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except (SafetensorError, pa.ArrowInvalid, OSError) as error:
        raise DamageError(path) from error
