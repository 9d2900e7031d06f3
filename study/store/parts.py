"""Work that is stored in numbered parts, such as one for each item."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load, save

from beliefprobe.study.common.tables import Tables, stacked
from beliefprobe.study.store.checksums import DamageError, Sealed, write_sealed
from beliefprobe.study.store.files import Content, as_parquet, contents

Arrays = dict[str, np.ndarray]
_ARRAYS = "arrays.safetensors"


class Parts:
    """Each part is written whole or not at all."""

    def __init__(self, path: Path, *, sealed: bool) -> None:
        self.path, self._sealed = path, sealed

    @property
    def done(self) -> list[int]:
        return [int(path.name) for path in contents(self.path) if path.name.isdigit()]

    def write(self, part: int, tables: Tables, arrays: Arrays | None = None) -> None:
        """The caller holds the lock."""
        files: dict[str, Content] = {f"{name}.parquet": as_parquet(x) for name, x in tables.items()}
        write_sealed(self._part(part).path, files | ({_ARRAYS: save(arrays)} if arrays else {}))

    def read(self, part: int, name: str) -> pd.DataFrame:
        return _load(self._part(part), f"{name}.parquet")

    def arrays(self, part: int) -> Arrays:
        return _load(self._part(part), _ARRAYS)

    def table(self, name: str, key: str, *, first: int | None = None) -> pd.DataFrame:
        """Of all parts, or the `first` so many, with their numbers in the column `key`."""
        return stacked(key, {part: self.read(part, name) for part in self.done[:first]})

    def damaged(self) -> list[Path]:
        return [part.path for part in map(self._part, self.done) if not _is_sound(part)]

    def _part(self, part: int) -> Sealed:
        return Sealed(self.path / f"{part:07d}", required=self._sealed)


def _load(part: Sealed, name: str) -> Any:
    content = part.read(name)
    try:
        return load(content) if name == _ARRAYS else pd.read_parquet(io.BytesIO(content))
    except (SafetensorError, ValueError, OSError) as error:
        raise DamageError(part.path / name) from error


def _is_sound(part: Sealed) -> bool:
    try:
        part.verify(thorough=True)
        if not part.sums:  # Then only what cannot be read shows.
            for path in [*part.path.glob("*.parquet"), *part.path.glob(_ARRAYS)]:
                _load(part, path.name)
    except DamageError:
        return False
    return True
