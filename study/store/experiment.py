"""`Experiment`: the folder of `anchor`, `order`, or the privilege of texts. Needs no model."""

from pathlib import Path
from typing import Any, Self

from beliefprobe.errors import InputError
from beliefprobe.study.store.files import contents
from beliefprobe.study.store.manifest import (
    ExperimentManifest,
    RunManifest,
    read_manifest,
)
from beliefprobe.study.store.parts import Parts
from beliefprobe.study.store.run import Run
from beliefprobe.study.store.stored import Stored

RESULTS = "results"
_WORK = ("items", "edits", "probe", "lists", "texts")  # its folders of parts


class Experiment:
    def __init__(self, path: Path, manifest: ExperimentManifest) -> None:
        self.path, self.manifest, self.settings = path, manifest, manifest.settings

    @classmethod
    def open(cls, path: "str | Path | Experiment") -> Self:
        folder = path.path if isinstance(path, Experiment) else Path(path)
        if not isinstance(manifest := read_manifest(folder), ExperimentManifest):
            raise FileNotFoundError(f"{folder} is not a folder of `anchor`, `order` or texts.")
        return cls(folder, manifest)

    def __repr__(self) -> str:
        return f"Experiment({str(self.path)!r}: {self.settings.experiment}, {self.settings.model})"

    def stage(self, name: str) -> Parts:
        """One folder of its work, such as `items`."""
        return Parts(self.path / name, sealed=self.manifest.sealed)

    @property
    def results(self) -> Stored:
        """The command's JSON as `summary`, and its `tables`."""
        if not (found := Stored.read(self.path / RESULTS)):
            raise InputError(f"{self.path} is not finished. Repeat its command to finish it.")
        return found

    def work(self) -> list[Path]:
        return [x for x in contents(self.path) if x.name.partition("-")[0] in _WORK]

    def damaged(self) -> list[Path]:
        """The folders of the parts that are damaged."""
        return [path for folder in self.work() for path in self.stage(folder.name).damaged()]

    def require_complete(self) -> Self:
        if damaged := self.damaged():
            raise InputError(
                f"{damaged[0]} is damaged. Repeat the command that made {self.path} to mend it."
            )
        return self


def open_finished(given: Any) -> Run | Experiment:
    """A folder of either kind, which must be finished and undamaged."""
    path = given.path if isinstance(given, Run | Experiment) else Path(given)
    if isinstance(read_manifest(path), RunManifest):
        return Run.open(given).require_complete()
    return Experiment.open(path).require_complete()
