"""Writing so that a kill at any moment leaves each file or folder whole, or absent."""

import io
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
from filelock import FileLock, Timeout

from beliefprobe.errors import InputError

LOCK, _PARTIAL = ".lock", ".partial-"
Content = bytes | Callable[[Path], None]  # the latter writes what is too large to copy


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL}{uuid4().hex[:8]}-{path.name}")  # It may have two writers.
    with _undone_on_failure(path, lambda: partial.unlink(missing_ok=True)):
        _write(partial, content)
        partial.replace(path)


def page_path(out: str | Path) -> Path:
    return _output(
        out, (".html", ".htm"), "The report is a web page: give a name that ends in .html"
    )


def figure_path(out: str | Path) -> Path:
    return _output(out, (".svg", ".pdf", ".png"), "A figure's name ends in .svg, .pdf or .png")


def lines_path(out: str | Path) -> Path:
    return _output(
        out, (".jsonl",), "Transcripts are lines of JSON: give a name that ends in .jsonl"
    )


def table_path(out: str | Path, kind: str, is_of_kind: Callable[[Path], bool]) -> Path:
    """Only a table of this `kind`, which can be made again, may be replaced."""
    rule = "Give the table a name that ends in .csv or .parquet"
    if (path := _output(out, (".csv", ".parquet"), rule)).exists() and path.stat().st_size:
        with suppress(ValueError, KeyError):  # It cannot be read as one.
            if is_of_kind(path):
                return path
        raise FileExistsError(f"{path} exists and is not {kind}. Choose another.")
    return path


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_file(path, as_parquet(table) if path.suffix.lower() == ".parquet" else as_csv(table))


def _output(out: str | Path, suffixes: tuple[str, ...], rule: str) -> Path:
    """So that a slip of the hand cannot write a page or a figure over a table."""
    path = Path(out)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{rule}, not {path}.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give another name.")
    return path


def write_folder(path: Path, files: Mapping[str, Content]) -> None:
    """A new folder, whose files are written in their order. The caller holds the lock."""
    with staged(path, files):
        pass


@contextmanager
def staged(path: Path, files: Mapping[str, Content]) -> Iterator[None]:
    """As `write_folder`. The block runs once all is written, to move the old folder away."""
    partial = path.with_name(f"{_PARTIAL}{path.name}")
    shutil.rmtree(partial, ignore_errors=True)
    with _undone_on_failure(path, lambda: shutil.rmtree(partial, ignore_errors=True)):
        partial.mkdir(parents=True)
        for name, content in files.items():
            (partial / name).parent.mkdir(exist_ok=True)
            _write(partial / name, content)
        yield
        partial.rename(path)


@contextmanager
def _undone_on_failure(path: Path, undo: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        undo()
        raise type(error)(
            f"{path} could not be written: {error.strerror}. What was finished is kept, so put "
            "that right and repeat the command."
        ) from error


def _write(path: Path, content: Content) -> None:
    path.write_bytes(b"" if callable(content) else content)
    if callable(content):
        mode = path.stat().st_mode
        content(path)
        with suppress(OSError):  # Some disks have no modes.
            path.chmod(mode)  # safetensors lets only the owner read its files.
    with path.open("ab") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One writer at a time. The system drops the lock when its process dies."""
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout as error:
        raise BlockingIOError(f"Another command is writing to {folder}.") from error
    with lock:
        yield


def contents(folder: Path) -> list[Path]:
    """What the folder holds, apart from our lock and unfinished writes."""
    return sorted(p for p in folder.glob("*") if not p.name.startswith((LOCK, _PARTIAL)))


def as_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, allow_nan=False).encode()


def as_csv(table: pd.DataFrame) -> bytes:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    return table.replace(r"^(\s*[=+\-@])", r"'\1", regex=True).to_csv(index=False).encode()


def as_parquet(table: pd.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.to_parquet(buffer, index=False, compression="zstd")
    return buffer.getvalue()


def stamp_of_files(folder: Path) -> list[tuple[int, ...]] | None:
    """It changes whenever one of them is written or replaced."""
    with suppress(FileNotFoundError):  # Another command is replacing the folder.
        return [(x.st_ino, x.st_size, x.st_mtime_ns) for x in map(Path.stat, contents(folder))]
    return None
