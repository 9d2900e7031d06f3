"""What the folders of runs and of experiments have in common."""

from pathlib import Path
from typing import Generic, TypeVar

from beliefprobe.study.store.files import contents
from beliefprobe.study.store.manifest import (
    MANIFEST,
    ExperimentManifest,
    RunManifest,
    read_manifest,
)
from beliefprobe.study.store.parts import Parts

M = TypeVar("M", RunManifest, ExperimentManifest)


class Folder(Generic[M]):
    def __init__(self, path: Path, manifest: M) -> None:
        self.path: Path = path
        self.manifest: M = manifest

    def parts(self, *names: str) -> Parts:
        return Parts(self.path.joinpath(*names), sealed=self.manifest.sealed)


def occupant(folder: Path) -> RunManifest | ExperimentManifest | None:
    """The manifest in a folder that a command is to write to; None if the folder is free."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    if folder.is_file() or contents(folder):
        raise FileExistsError(f"{folder} is in use and holds no run. Choose another with --out.")
    return None
