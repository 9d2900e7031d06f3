"""What a run or an experiment is: the settings that decide its results, and its model."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, read_json
from beliefprobe.study.store.files import as_json, contents, write_file
from beliefprobe.study.store.identity import Loaded
from beliefprobe.study.store.precision import Rounding, describe_precision
from beliefprobe.tasks import Reasoning
from beliefprobe.tasks.buttons.targets import SITES
from beliefprobe.tasks.catalogue import kinds_of, stored_task
from beliefprobe.tasks.protocol import Task

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine

_PACKAGES = ("beliefprobe", "numpy", "tokenizers", "torch", "transformers")
MANIFEST = "manifest.json"
_QUOTED = 200  # characters of a setting, in a message
_NAMED = 3  # differences between two models, in a message


class Settings(Checked):
    """What the user asked for. Device and batch size are absent: they change only rounding."""

    model: str
    games: int = Field(ge=1)
    seed: int = Field(ge=0)
    forks: bool
    task: str = "buttons"
    game: Any  # the task's settings: a `Game`, or an `Outline`
    prompt: Any  # its `Wording`
    presses: str | None = None  # the agent that presses, in `watch`
    hooks: list[str] = Field(default_factory=list)  # stored beside resid_post
    replay: str | None = None  # a hash of the games, if their presses were given
    reasoning: Reasoning | None = None
    layers: list[int] | None = None  # whose activations are stored; None for all
    sites: list[str] = Field(default_factory=lambda: list(SITES))  # the same
    attention: bool = True

    @model_validator(mode="before")
    @classmethod
    def _of_the_task(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        kinds = zip(("game", "prompt"), kinds_of(str(given.get("task", "buttons"))), strict=True)
        return given | {key: kind.parse(given[key], key) for key, kind in kinds if key in given}

    def as_task(self) -> Task:
        """A task of the user's own comes without its code."""
        more: dict[str, Any] = {"reasoning": self.reasoning, "presses": self.presses}
        return stored_task(self.task, self.game, self.prompt, **more)


class ExperimentSettings(Checked):
    experiment: Literal["anchor", "order", "text"]
    model: str
    plan: dict[str, Any]  # all else that decides the results


class Seated(Loaded):
    """The model as it was loaded, and the tokens that it was given."""

    d_model: int
    press_tokens: list[int]  # the ids scored at `decision`, by button
    answer_tokens: list[int]  # and at the site of the answer


class Execution(Checked):
    """How the run was started. A resumed run may differ in these."""

    device: str
    path: str  # "tree" or "plain"
    plain_reason: str | None
    check_error: float | None  # the tree's distance from plain transformers at load
    rounding: dict[str, Rounding] = Field(default_factory=dict)  # by each precision that was tried
    versions: dict[str, str]

    @classmethod
    def of(cls, engine: "Engine", longest: int = 0) -> Self:
        reason = engine.plain_reason(longest)
        return cls(
            device=str(engine.device),
            path="plain" if reason else "tree",
            plain_reason=reason,
            check_error=engine.verdict.error,
            rounding={name: Rounding(**x) for name, x in engine.rounding_facts.items()},
            versions={name: version(name) for name in _PACKAGES},
        )

    def precision(self, dtype: str) -> str:
        """In words, for a model that ran in this dtype."""
        return describe_precision(dtype, self.rounding)


class Manifest(Checked):
    """Each kind adds its `settings`, and the model as its `subject`."""

    sealed_from: ClassVar[int]  # the first format with checksums
    format_version: int
    execution: Execution

    @property
    def sealed(self) -> bool:
        return self.format_version >= self.sealed_from

    def write(self, folder: Path) -> None:
        write_file(folder / MANIFEST, as_json(self.model_dump()))


class RunManifest(Manifest):
    sealed_from = 5
    format_version: int = 6  # Earlier ones lack only checksums, and fields that have a default.
    settings: Settings
    prompt_hash: str
    subject: Seated

    @property
    def layers(self) -> list[int]:
        """Those whose activations are stored."""
        return self.settings.layers or list(range(self.subject.layers))

    def depth(self, layer: Any) -> Any:
        """The share of the model's blocks that lie behind a layer's output."""
        return (layer + 1) / self.subject.layers


class ExperimentManifest(Manifest):
    sealed_from = 2
    format_version: int = 2  # The first lacks checksums and the model's identity.
    settings: ExperimentSettings
    subject: Loaded


def read_manifest(folder: Path) -> RunManifest | ExperimentManifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {MANIFEST}.")
    try:
        content = read_json(path)
        version, of_games = (
            content["format_version"],
            "experiment" not in content.get("settings", ()),
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not the manifest of a beliefprobe run.") from error
    kind = RunManifest if of_games else ExperimentManifest
    if version not in range(1, kind.model_fields["format_version"].default + 1):
        raise InputError(f"{folder} has format version {version}; upgrade beliefprobe.")
    return kind.parse(content, f"{path} is damaged")


def occupant(folder: Path) -> RunManifest | ExperimentManifest | None:
    """The manifest in a folder that a command is to write to; None if the folder is free."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    if folder.is_file() or contents(folder):
        raise FileExistsError(f"{folder} is in use and holds no run. Choose another with --out.")
    return None


def refuse_if_different(folder: Path, stored: Checked, wanted: Checked) -> None:
    """Settings or subjects. A model is known by its weights and config, whatever its name."""
    place = {"model", "revision", "weights_hash", "identity"}
    old, new = (x.model_dump(exclude=place) for x in (stored, wanted))
    if old.get("task") != new.get("task"):  # Then all else differs too.
        old = {"task": old["task"]}
    found = list(_differences(old, new))
    if isinstance(stored, Loaded) and isinstance(wanted, Loaded):
        found += stored.model_differences(wanted)[:_NAMED]
    if found:
        raise FileExistsError(
            f"{folder} holds another run: {'; '.join(found)}. Choose another folder with --out."
        )


def _differences(stored: dict[str, Any], wanted: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, old in stored.items():
        new = wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, "" if key == "plan" else f"{prefix}{key}.")
        elif old != new and (isinstance(old, dict) or isinstance(new, dict)):
            yield f"it was made {'with' if old else 'without'} {key}"
        elif old != new and prefix.endswith(("prompt.", "wording.")):
            yield f"the prompt's {key} differs"
        elif old != new and max(len(str(old)), len(str(new))) > _QUOTED:
            yield f"its {key} differ{'' if key.endswith('s') else 's'}"
        elif old != new and key == "layers" and None in (old, new):
            yield f"its layers are {old or 'all'}, not {new or 'all'}"
        elif old != new:
            yield f"{prefix}{key} is {old}, not {new}"
