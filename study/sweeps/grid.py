"""A study file, and the grid of jobs that it stands for. See docs/scaling.md for its keys."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.errors.validation import Checked, read_toml
from beliefprobe.study import registry
from beliefprobe.study.analyses.anchor import AnchorOptions
from beliefprobe.study.analyses.order import OrderOptions
from beliefprobe.study.pipeline import RunOptions
from beliefprobe.study.pipeline.run import refuse_few_games
from beliefprobe.study.record import PlayOptions
from beliefprobe.study.store.manifest import MANIFEST
from beliefprobe.study.store.models import Card, card_of
from beliefprobe.tasks import Game
from beliefprobe.tasks.buttons.prompts import DEFAULT_PROMPT
from beliefprobe.tasks.buttons.watch import DEFAULT_LOG
from beliefprobe.tasks.catalogue import OF_BUTTONS, settings_of

MAX_JOBS, MAX_BYTES = 10_000, 1_000_000
Kind = Literal["run", "play", "anchor", "order"]
_FILES = ("replay", "items", "lists", "prompt", "presses")  # options that may name a file
_FREE = ("games", "batch_size", "also")  # A run's folder can go on under other values of these.
_Listed = BeforeValidator(lambda x: x if isinstance(x, list) else [x])
_Axis = Field(min_length=1)


# The grid gives the prompt of a game.
_Run, _Play, _Order = (x.in_a_file("prompt") for x in (RunOptions, PlayOptions, OrderOptions))
_Anchor = AnchorOptions.in_a_file()


def for_slurm(text: str) -> str:
    """In a batch script, whatever follows a line break would be run by the shell."""
    if not text.isprintable():
        raise InputError(f"Slurm takes no line break or other control character, as in {text!r}")
    return text


_Line = Annotated[str, AfterValidator(for_slurm)]


class Slurm(Checked):
    """What each job asks for."""

    partition: _Line | None = None
    account: _Line | None = None
    qos: _Line | None = None
    constraint: _Line | None = None
    minutes: PositiveInt = 240
    gpus: NonNegativeInt = 1
    cpus: PositiveInt = 4
    memory_gb: PositiveInt | None = None
    at_once: PositiveInt = 64


class Job(Checked):
    """One call of a command."""

    name: str  # of its folder
    experiment: Kind
    model: str
    options: dict[str, Any]
    labels: dict[str, Any]  # its place in the grid

    def parsed(self) -> Any:
        """Its command's `Options`."""
        given = {"model": self.model, "out": self.name, **self.options}
        return registry.commands()[self.experiment].parse(given)


class Study(Checked):
    models: Annotated[list[str], _Listed, _Axis]
    tasks: Annotated[list[str], _Listed] = []  # by default, each model's own
    prompts: Annotated[list[str], _Listed] = []  # the same
    seeds: Annotated[list[NonNegativeInt], _Listed, _Axis] = [0]
    experiments: Annotated[list[Kind], _Listed, _Axis] = ["run"]
    game: dict[str, Annotated[list[Any], _Listed, _Axis]] = {}
    out: str | None = None
    device: str = "auto"
    dtype: str = "auto"
    run: _Run = _Run()  # type: ignore[valid-type]
    play: _Play = _Play()  # type: ignore[valid-type]
    anchor: _Anchor = _Anchor()  # type: ignore[valid-type]
    order: _Order = _Order()  # type: ignore[valid-type]
    slurm: Slurm = Slurm()

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, and so is no study file.")
        study = cls.parse(read_toml(path, named=True), path)
        for name in get_args(Kind):
            if name in study.model_fields_set and name not in study.experiments:
                raise InputError(f"{path} has a table [{name}], but experiments does not list it.")
            table = dict(getattr(study, name))
            if odd := [key for key in _FILES if not isinstance(table.get(key), str | None)]:
                raise InputError(f"{path}: {name}: {odd[0]} must be a name or a path, in quotes.")
        with as_input_error(f"{path}: run", InputError, quote=True):
            refuse_few_games(study.run)
        axes: list[Any] = [study.models, study.seeds, study.experiments]
        axes += [study.tasks or [None], study.prompts or [None]]
        if (size := prod(map(len, [*axes, *study.game.values()]))) > MAX_JOBS:
            raise InputError(f"{path} makes {size:,} jobs. Split it into studies of {MAX_JOBS:,}.")
        return study

    def jobs(self, home: Path) -> list[Job]:
        """Files are looked for in `home`. A job that an axis does not touch is made only once."""
        return list({job.name: job for job in self._grid(home)}.values())

    def _grid(self, home: Path) -> Iterator[Job]:
        games = [dict(zip(self.game, x, strict=True)) for x in product(*self.game.values())]
        prompts: list[str | None] = [*self.prompts] or [None]
        tasks: list[str | None] = [*self.tasks] or [None]
        for model, kind, task, prompt, game, seed in product(
            self.models, self.experiments, tasks, prompts, games, self.seeds
        ):
            source = _located(model, home)
            options = getattr(self, kind).model_dump(mode="json", exclude_unset=True)
            options |= {"seed": seed, "dtype": self.dtype}
            labels = {"model": model, "experiment": kind, "prompt": None, "seed": seed}
            played: dict[str, Any] = {}
            if kind != "anchor" and "lists" not in options:  # Those two play no game.
                own = "buttons" if kind == "order" else task
                named, given, played = _played(card_of(source), own, prompt, game, home)
                if kind == "order":  # It has no such option.
                    del given["task"]
                labels, options = labels | named, options | given
                labels |= {"task": own} if self.tasks else {}
            options |= {x: _located(options[x], home) for x in _FILES if x in options}
            name = _name(labels, options, played)
            options["device"] = self.device
            yield Job(name=name, experiment=kind, model=source, options=options, labels=labels)


def _played(
    card: Card, task: str | None, prompt: str | None, game: dict[str, Any], home: Path
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A job's labels and options for its task, and what of them decides its results."""
    file, _, name = (task or card.task).rpartition(":")
    source = task and (f"{_located(file, home)}:{name}" if file else name)
    own, worded = card if name == card.task else Card(), name in OF_BUTTONS
    default = DEFAULT_LOG if name == "watch" else DEFAULT_PROMPT
    wording = (_located(prompt, home) if prompt else str(own.prompt or default)) if worded else None
    if worded:
        Game.parse((own.game or {}) | game, "[game]")
    loaded = card.task_for(source, (own.game or {}) | game, wording)
    settings = settings_of(loaded.game)
    labels = {
        "prompt": wording and (prompt or Path(wording).name),
        **{x: settings[x] for x in game},
    }
    given = {"task": source, "prompt": wording, "game": game and settings}
    options = {key: x for key, x in given.items() if x}
    deciding = {
        "game": loaded.game.model_dump(exclude_defaults=True),
        "prompt": loaded.prompt.digest,
    }
    if name != "buttons":
        deciding["task"] = [name, _digest(_located(file, home))]
    return labels, options, deciding


def _located(name: str, home: Path) -> str:
    """A path beside the study file; or else a name, of the hub or built in."""
    path = home / Path(name).expanduser()
    return str(path.resolve()) if name and path.exists() else name


def _name(labels: dict[str, Any], options: dict[str, Any], played: dict[str, Any]) -> str:
    """It ends in a hash of what decides the results. So a job keeps its folder when the grid
    grows or moves, and gets another when its options or its files change."""
    free = _FREE if labels["experiment"] in ("run", "play") else ()
    deciding = {key: x for key, x in options.items() if key not in (*free, "task")}
    deciding |= {key: _digest(deciding[key]) for key in _FILES if key in deciding}
    text = json.dumps([labels["model"], deciding | played], sort_keys=True)
    words = [Path(labels["model"]).name[:60], labels["experiment"], f"seed{labels['seed']}"]
    return re.sub(r"[^\w.-]|^[.-]", "_", "-".join([*words, _hash(text.encode())]))


def _digest(name: str) -> str:
    """Of a file, or of a run's settings; a built-in name stands for itself."""
    path = Path(name, MANIFEST) if Path(name).is_dir() else Path(name)
    return _hash(path.read_bytes()) if path.is_absolute() and path.is_file() else name


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]
