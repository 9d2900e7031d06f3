"""Pages and figures in a place that the user names. They replace only their own earlier versions.

A hidden ledger beside them holds each file's checksum, and hashes of what the file shows.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.errors.validation import read_json
from beliefprobe.study.common.progress import say
from beliefprobe.study.store.checksums import checksum, file_checksum
from beliefprobe.study.store.earlier import REPORT
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.files import as_json, page_path, write_file
from beliefprobe.study.store.manifest import MANIFEST
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.counterfactuals import digest
from beliefprobe.tasks.reading.sheets import column_name

LEDGER = ".beliefprobe-outputs.json"
_TITLE, _LEDGERED = b"<title>beliefprobe: ", b'<meta name="generator" content="beliefprobe">'


class Outputs:
    """The files of one `kind` of command about some subjects: runs, tables, or any JSON values.

    A file may gain subjects, but lose none.
    """

    def __init__(self, kind: str, subjects: Collection[Any]) -> None:
        self._shown = {checksum(json.dumps([kind, _traits(x)]).encode()) for x in subjects}
        folders = [x.path for x in subjects if isinstance(x, Run | Experiment)]
        self._own_report = None
        if kind == "report" and len(folders) == 1:
            self._own_report = folders[0].resolve() / REPORT

    def page(self, out: str | Path) -> Path:
        return self.claim(page_path(out))

    def claim(self, path: Path) -> Path:
        """Ask before the work starts, so that a refusal comes at once."""
        self._refuse_unless_ours(path)
        return path

    def write(self, files: Mapping[Path, bytes]) -> None:
        """If any is refused, none is written."""
        for path, content in files.items():
            if not (path.is_file() and path.read_bytes() == content):
                self._refuse_unless_ours(path)
        for path, content in files.items():
            if path.resolve() != self._own_report and path.is_file() and _is_released_page(path):
                say(f"The page that was at {path} is now {path.rename(_beside(path))}.")
            write_file(path, content)
        listed = [path for path in files if path.resolve() != self._own_report]
        for folder in {path.parent for path in listed}:
            entries = {x.name: self._entry(files[x]) for x in listed if x.parent == folder}
            write_file(folder / LEDGER, as_json(_ledger(folder) | entries))

    def _entry(self, content: bytes) -> dict[str, Any]:
        return {"xxh3": checksum(content), "shows": sorted(self._shown)}

    def _refuse_unless_ours(self, path: Path) -> None:
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Give another name.")
        if path.exists() and path.stat().st_size and (obstacle := self._obstacle(path)):
            raise FileExistsError(f"{path} {obstacle}. Choose another name, or delete it.")

    def _obstacle(self, path: Path) -> str | None:
        if path.resolve() == self._own_report:
            return None if _TITLE in _head(path) else "exists, and is not a report"
        if path.name == REPORT and path.with_name(MANIFEST).exists():
            return "is the report of its own folder"
        entry = _ledger(path.parent).get(path.name)
        if not isinstance(entry, dict):
            movable = _is_released_page(path) and not _beside(path).exists()
            return None if movable else "exists, and was not written by this command"
        if entry.get("xxh3") != file_checksum(path):
            return "has been changed since it was written"
        if not self._shown.issuperset(entry.get("shows", ())):
            return "shows other runs or agents, or is of another command"
        return None


def outputs_of_sources(kind: str, sources: Sequence[Any]) -> Outputs:
    """For what `fit` takes. Its pages go by the places of their runs and tables."""
    places = [x.path if isinstance(x, Run) else x for x in sources]
    return Outputs(kind, [Path(x) if isinstance(x, str) else x for x in places])


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2000)


def _is_released_page(path: Path) -> bool:
    """Those had no ledger, so nothing tells what they show. They are moved aside, not replaced."""
    return _TITLE in (head := _head(path)) and _LEDGERED not in head


def _beside(path: Path) -> Path:
    return path.with_suffix(f".earlier{path.suffix}")


def _ledger(folder: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError, TypeError):  # Then none of its files is ours.
        return dict(read_json(folder / LEDGER))
    return {}


def _traits(subject: Any) -> Any:
    """A run stays the same one when it or its model moves, and when it gains games."""
    if isinstance(subject, Run | Experiment):
        settings = subject.settings.model_dump(mode="json", exclude={"model", "games", "replay"})
        model = subject.manifest.subject
        traits = [settings, model.weights_hash, model.identity and model.identity.model_dump()]
        if isinstance(subject, Run) and subject.settings.replay:
            traits.append(digest(subject.history.take(np.arange(1))))
        return traits
    if isinstance(subject, pd.DataFrame):
        agents = subject.rename(columns=column_name).filter(["agent", "subject"])
        return [*map(str, subject.columns), *sorted(map(str, pd.unique(agents.to_numpy().ravel())))]
    return str(subject.resolve()) if isinstance(subject, Path) else subject
