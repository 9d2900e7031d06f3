"""`Experiment`: the folder of `anchor`, `order`, or the privilege of texts. Needs no model."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load, save

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, read_json
from beliefprobe.study import released, results
from beliefprobe.study.checksums import DamageError, Sealed, write_sealed
from beliefprobe.study.identity import Subject, model_facts
from beliefprobe.study.manifest import FILE, Execution, refuse_if_different
from beliefprobe.study.progress import say
from beliefprobe.study.storage import Content, as_json, as_parquet, contents, write_file
from beliefprobe.study.tables import Analysis, Tables, read_analysis, stacked

if TYPE_CHECKING:
    from beliefprobe.hooks import Dialogue, Engine

FORMAT_VERSION = 2  # Version 1 lacks checksums and the model's identity.
Arrays = dict[str, np.ndarray]
_ARRAYS = "arrays.safetensors"
_STAGES = ("items", "edits", "probe", "lists", "texts")


class Settings(Checked):
    experiment: Literal["anchor", "order", "text"]
    model: str
    plan: dict[str, Any]  # all else that decides the results


class Manifest(Checked):
    format_version: int = FORMAT_VERSION
    settings: Settings
    subject: Subject
    execution: Execution


class Stage:
    """Numbered parts, such as one for each item. Each is written whole or not at all."""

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


class Experiment:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest, self.settings = path, manifest, manifest.settings

    @classmethod
    def open(cls, path: "str | Path | Experiment") -> Self:
        folder = path.path if isinstance(path, Experiment) else Path(path)
        if not is_experiment(folder):
            raise FileNotFoundError(f"{folder} is not a folder of `anchor`, `order` or texts.")
        content = read_json(folder / FILE)
        if (version := content.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{folder} has format version {version}; upgrade beliefprobe.")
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
            **model_facts(engine),
            chat=dialogue.chat,
            tokens_hash=dialogue.digest(),
            attention_layers=engine.attention_layers,
        )
        if found := cls.find(folder, settings):
            found._resume(settings.model, subject)
            if not found.outdated:
                return found
            say(
                "An earlier version read these replies by another rule, so they are measured again."
            )
            results.outdate(folder, [*found._stages(), folder / "results", folder / FILE])
        manifest = Manifest(settings=settings, subject=subject, execution=Execution.of(engine))
        write_file(folder / FILE, as_json(manifest.model_dump()))
        return cls(folder, manifest)

    @property
    def outdated(self) -> bool:
        """Whether it holds estimates that may have been misread, which nothing may be added to."""
        return self.settings.experiment == "anchor" and self.manifest.format_version == 1

    def _resume(self, model: str, subject: Subject) -> None:
        stored = self.manifest.subject
        refuse_if_different(self.path, stored, subject)
        if not stored.identity:
            released.refuse_if_changed(self.path / FILE, stored, model, subject.revision)
        if damaged := self.damaged():
            say(f"{damaged[0]} is damaged, and will be measured again.")
            results.outdate(self.path, [self.path / "results", *damaged])

    def __repr__(self) -> str:
        return f"Experiment({str(self.path)!r}: {self.settings.experiment}, {self.settings.model})"

    def stage(self, name: str) -> Stage:
        return Stage(self.path / name, sealed=self.manifest.format_version >= 2)

    def damaged(self) -> list[Path]:
        """The folders of the parts that are damaged."""
        return [path for stage in self._stages() for path in self.stage(stage.name).damaged()]

    def _stages(self) -> list[Path]:
        return [x for x in contents(self.path) if x.name.partition("-")[0] in _STAGES]

    def require_sound(self) -> Self:
        if damaged := self.damaged():
            raise InputError(
                f"{damaged[0]} is damaged. Repeat the command that made {self.path} to mend it."
            )
        return self

    @property
    def results(self) -> Analysis:
        """The command's JSON as `summary`, and its `tables`."""
        if not (found := read_analysis(self.path / "results", "its command")):
            raise InputError(f"{self.path} is not finished. Repeat its command to finish it.")
        return found

    def store(self, analysis: Analysis) -> None:
        """Other results that it replaces move to earlier/."""
        results.store(self.path / "results", analysis)


def is_experiment(path: object) -> bool:
    if not isinstance(path, str | Path):
        return isinstance(path, Experiment)
    try:
        return "experiment" in read_json(Path(path, FILE))["settings"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
