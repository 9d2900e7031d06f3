"""`Experiment`: the folder of `anchor`, `order`, or the privilege of texts. Needs no model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from beliefprobe.study.manifest import FILE, Execution, refuse_if_different
from beliefprobe.study.storage import as_json, as_parquet, contents, write_file, write_folder
from beliefprobe.study.tables import Analysis, Tables, read_analysis, stacked
from beliefprobe.tasks.validation import Checked

if TYPE_CHECKING:
    from beliefprobe.hooks import Dialogue, Engine

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]
_ARRAYS = "arrays.safetensors"


class Settings(Checked):
    experiment: Literal["anchor", "order", "text"]
    model: str
    plan: dict[str, Any]  # all else that decides the results


class Subject(Checked):
    """The model as it was loaded."""

    dtype: str
    chat: bool
    revision: str | None
    weights_hash: str
    tokens_hash: str
    layers: int
    attention_layers: list[int]


class Manifest(Checked):
    format_version: int = FORMAT_VERSION
    settings: Settings
    subject: Subject
    execution: Execution


class Stage:
    """Numbered parts, such as one for each item. Each is written whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def done(self) -> list[int]:
        return [int(path.name) for path in contents(self.path) if path.name.isdigit()]

    def write(self, part: int, tables: Tables, arrays: Arrays | None = None) -> None:
        """The caller holds the lock."""
        files = {f"{name}.parquet": as_parquet(table) for name, table in tables.items()}
        write_folder(self._folder(part), files | ({_ARRAYS: save(arrays)} if arrays else {}))

    def read(self, part: int, name: str) -> pd.DataFrame:
        return self._load(pd.read_parquet, self._folder(part) / f"{name}.parquet")

    def arrays(self, part: int) -> Arrays:
        return self._load(load_file, self._folder(part) / _ARRAYS)

    def table(self, name: str, key: str, *, first: int | None = None) -> pd.DataFrame:
        """Of all parts, or the `first` so many, with their numbers in the column `key`."""
        return stacked(key, {part: self.read(part, name) for part in self.done[:first]})

    def _folder(self, part: int) -> Path:
        return self.path / f"{part:07d}"

    def _load(self, load: Any, path: Path) -> Any:
        try:
            return load(path)
        except (SafetensorError, ValueError, FileNotFoundError) as error:
            raise ValueError(
                f"{path} is damaged or missing. Delete the folder {path.parent}, and repeat the "
                "command that made it."
            ) from error


class Experiment:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest, self.settings = path, manifest, manifest.settings

    @classmethod
    def open(cls, path: "str | Path | Experiment") -> Self:
        folder = path.path if isinstance(path, Experiment) else Path(path)
        if not is_experiment(folder):
            raise FileNotFoundError(f"{folder} is not a folder of `anchor`, `order` or texts.")
        content = json.loads((folder / FILE).read_bytes())
        if content.get("format_version") != FORMAT_VERSION:
            version = content.get("format_version")
            raise ValueError(f"{folder} has format version {version}; upgrade beliefprobe.")
        return cls(folder, Manifest.parse(content, f"{folder / FILE} is damaged"))

    @classmethod
    def find(cls, folder: Path, settings: Settings) -> Self | None:
        """This same experiment, or None if the folder is free. Anything else is refused."""
        if is_experiment(folder):
            found = cls.open(folder)
            if found.settings.experiment != settings.experiment:
                raise FileExistsError(f"{folder} holds another run. Choose another with --out.")
            refuse_if_different(folder, found.settings, settings)
            return found
        if folder.is_file() or contents(folder):
            raise FileExistsError(f"{folder} is in use for something else. Choose another --out.")
        return None

    @classmethod
    def start(
        cls, folder: Path, settings: Settings, engine: "Engine", dialogue: "Dialogue"
    ) -> Self:
        """Write the manifest, or make sure that this is its model. The caller holds the lock."""
        subject = Subject(
            dtype=engine.precision,
            chat=dialogue.chat,
            revision=engine.revision,
            weights_hash=engine.fingerprint,
            tokens_hash=dialogue.digest(),
            layers=len(engine.network.blocks),
            attention_layers=engine.attention_layers,
        )
        if found := cls.find(folder, settings):
            refuse_if_different(folder, found.manifest.subject, subject)
            return found
        manifest = Manifest(settings=settings, subject=subject, execution=Execution.of(engine))
        write_file(folder / FILE, as_json(manifest.model_dump()))
        return cls(folder, manifest)

    def __repr__(self) -> str:
        return f"Experiment({str(self.path)!r}: {self.settings.experiment}, {self.settings.model})"

    def stage(self, name: str) -> Stage:
        return Stage(self.path / name)

    @property
    def results(self) -> Analysis:
        """The command's JSON as `summary`, and its `tables`."""
        if not (found := read_analysis(self.path / "results", "its command")):
            raise ValueError(f"{self.path} is not finished. Repeat its command to finish it.")
        return found

    def store(self, results: Analysis) -> None:
        """The caller holds the lock."""
        write_folder(self.path / "results", results.files())


def is_experiment(path: object) -> bool:
    if not isinstance(path, str | Path):
        return isinstance(path, Experiment)
    try:
        return "experiment" in json.loads(Path(path, FILE).read_bytes())["settings"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
