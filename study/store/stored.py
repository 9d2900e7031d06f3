"""What a command stored in one folder: its JSON, its tables, and how they were made."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, read_json
from beliefprobe.study.common.tables import Tables
from beliefprobe.study.store import earlier, upgrade
from beliefprobe.study.store.checksums import checksum
from beliefprobe.study.store.files import as_json, as_parquet, contents, staged, write_file

SUMMARY, PROVENANCE = "summary.json", "provenance.json"
WHOLE = "all"  # the one part of an analysis whose calls do not add up


class Made(Checked):
    """How one part of an analysis was computed."""

    version: int
    options: dict[str, Any]
    inputs: dict[str, Any]
    hash: str | None = None  # of those three. Without one, the part is always computed again.

    @classmethod
    def of(cls, version: int, options: dict[str, Any], inputs: dict[str, Any]) -> Self:
        plain = {}
        for name, value in options.items():
            # Nothing tells whether a function, or a file's content, is the same as before.
            with suppress(AttributeError, TypeError):
                plain[name] = json.loads(json.dumps(value, default=lambda array: array.tolist()))
        text = json.dumps([version, plain, inputs], sort_keys=True)
        whole = checksum(text.encode()) if len(plain) == len(options) else None
        return cls(version=version, options=plain, inputs=inputs, hash=whole)


class Provenance(Checked):
    parts: dict[str, Made] = Field(default_factory=dict)
    rests_on: dict[str, float | str | None] = Field(default_factory=dict)  # see `Run.basis`


@dataclass(frozen=True)
class Stored:
    summary: dict[str, Any]
    tables: Tables
    provenance: Provenance = field(default_factory=Provenance)

    def _repr_html_(self) -> str:
        parts = (
            f"<h4>{escape(name)}</h4>{x.to_html(max_rows=6)}" for name, x in self.tables.items()
        )
        return "".join(parts)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / SUMMARY).is_file():
            return None
        with _unless_damaged(folder):
            tables = {x.stem: pd.read_parquet(x) for x in folder.glob("*.parquet")}
            return cls(read_json(folder / SUMMARY), tables, provenance_of(folder))

    def write(self, folder: Path, *, outdating: Sequence[Path] = ()) -> None:
        """If that changes the result, the old one goes to earlier/, and so do the report and the
        folders that it is `outdating`."""
        files = {f"{name}.parquet": as_parquet(table) for name, table in self.tables.items()}
        files[SUMMARY] = as_json(self.summary)
        how = {PROVENANCE: as_json(self.provenance.model_dump())} if self.provenance.parts else {}
        with earlier.updating(folder.parent):
            old = [x for x in contents(folder) if x.name != PROVENANCE]
            if files != {x.name: x.is_file() and x.read_bytes() for x in old}:
                with staged(folder, files | how):
                    earlier.outdate(folder.parent, [folder, *outdating])
            elif how:
                write_file(folder / PROVENANCE, how[PROVENANCE])


def analysis_folders(run: Path) -> list[Path]:
    return [x for x in contents(run) if (x / SUMMARY).is_file()]


def provenance_of(folder: Path) -> Provenance:
    with _unless_damaged(folder):
        if (folder / PROVENANCE).is_file():
            return Provenance.model_validate(read_json(folder / PROVENANCE))
        return Provenance.model_validate(
            upgrade.provenance(folder.name, read_json(folder / SUMMARY))
        )


@contextmanager
def _unless_damaged(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{folder} is damaged. Delete it, and repeat its command.") from error
