"""Folders that are written once, with the checksums by which damage to them shows."""

import hashlib
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import xxhash

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.study.store.files import Content, as_json, write_folder

CHECKSUMS = "checksums.json"


def checksum(content: Any) -> str:
    """Of bytes, or of any other contiguous buffer."""
    return xxhash.xxh3_64_hexdigest(content)


def file_checksum(path: Path) -> str:
    hasher: Any = xxhash.xxh3_64
    with path.open("rb") as file:
        return hashlib.file_digest(file, hasher).hexdigest()


def write_sealed(path: Path, files: dict[str, Content]) -> None:
    """The caller holds the lock."""
    write_folder(path, files | {CHECKSUMS: partial(_write_checksums, list(files))})


def _write_checksums(names: list[str], path: Path) -> None:
    files = [path.with_name(name) for name in names]
    sums = {x.name: {"bytes": x.stat().st_size, "xxh3": file_checksum(x)} for x in files}
    path.write_bytes(as_json(sums))


class DamageError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return (
            f"{self.path} is damaged or missing. Repeat the command that made this run, such as "
            f"`run`, `play` or `anchor`: it moves {self.path.parent.name} to earlier/, and does "
            "that work again."
        )


class Sealed:
    """A shard of a run, or a part of an experiment. Those of earlier formats have no checksums."""

    def __init__(self, path: Path, *, required: bool) -> None:
        self.path, self._required = path, required

    @cached_property
    def sums(self) -> dict[str, tuple[int, str]]:
        """Each file's size and checksum."""
        if not (self._required or (self.path / CHECKSUMS).exists()):
            return {}
        try:
            listed = read_json(self.path / CHECKSUMS).items()
            return {name: (x["bytes"], x["xxh3"]) for name, x in listed}
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise DamageError(self.path / CHECKSUMS) from error

    def read(self, name: str) -> bytes:
        if not (path := self.path / name).is_file():
            raise DamageError(path)
        content = path.read_bytes()
        if self.sums and self.sums.get(name) != (len(content), checksum(content)):
            raise DamageError(path)
        return content

    def verify(self, *, thorough: bool) -> None:
        """Unless it is `thorough`, it hashes tensors only if they were written to after their
        checksums. Other damage to them shows when the damaged layer is read."""
        for name, (size, expected) in self.sums.items():
            if not (path := self.path / name).is_file() or path.stat().st_size != size:
                raise DamageError(path)
            touched = path.stat().st_mtime_ns > (self.path / CHECKSUMS).stat().st_mtime_ns
            skipped = path.suffix == ".safetensors" and not (thorough or touched)
            if not skipped and file_checksum(path) != expected:
                raise DamageError(path)
