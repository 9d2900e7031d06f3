"""Tasks by name: the built-in ones, a class in a user's file, and those of installed packages."""

import sys
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons.agents import load_agent
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.prompts import DEFAULT_PROMPT, Prompt, Wording, check_told
from beliefprobe.tasks.buttons.task import Buttons
from beliefprobe.tasks.buttons.watch import DEFAULT_LOG, DEFAULT_PRESSES, Log, Watch
from beliefprobe.tasks.protocol import Task
from beliefprobe.tasks.sequences.hmm import Hmm
from beliefprobe.tasks.sequences.own import SequenceTask
from beliefprobe.tasks.sequences.task import Outline, Symbols, Texts

GROUP = "beliefprobe.tasks"  # of entry points, each of which names a subclass of `SequenceTask`
OF_BUTTONS = ("buttons", "watch")
BUILT_IN = (*OF_BUTTONS, "hmm")


def name_of_task(source: Any) -> str:
    """As a run calls it. Nothing is imported."""
    if isinstance(source, str):
        return source.rpartition(":")[2]
    kind = source if isinstance(source, type) else type(source)
    return "hmm" if kind is Hmm else kind.__name__


def load_task(
    source: Any, settings: Any = None, prompt: Any = None, presses: str | Path | None = None
) -> Task:
    """`source` is a name, FILE.py:NAME, or a `SequenceTask` or its class."""
    if presses and source != "watch":
        raise InputError("--presses is for --task watch, in which the model does not press.")
    if source == "buttons":
        return Buttons(game := Game.parse(settings or {}), _worded(Prompt, prompt, game))
    if source == "watch":
        game, sampler = Game.parse(settings or {}), presses or DEFAULT_PRESSES
        name, _ = load_agent(sampler, game)
        named = str(Path(sampler).resolve()) if Path(sampler).is_file() else name
        return Watch(game, _worded(Log, prompt, game), named)
    if prompt:
        raise InputError("--prompt is for the tasks buttons and watch. This one has its own texts.")
    task = _found(source) if isinstance(source, str) else source
    kind, name = task if isinstance(task, type) else type(task), name_of_task(source)
    if not issubclass(kind, SequenceTask):
        raise InputError(
            f"The task {name} must be a subclass of beliefprobe.tasks.SequenceTask, with the "
            "methods sample, latents and predict."
        )
    if name in BUILT_IN and kind is not Hmm:
        raise InputError(f"'{name}' is the name of a built-in task. Give yours another.")
    given = {} if task is kind else dict(task)
    return Symbols.of(name, kind.parse(given | dict(settings or {}), f"The settings of {name}"))


def kinds_of(name: str) -> tuple[Any, Any]:
    """The classes of that task's stored settings and wording."""
    return {"buttons": (Game, Prompt), "watch": (Game, Log)}.get(name, (Outline, Texts))


def stored_task(name: str, game: Any, prompt: Any, *, reasoning: Any, presses: str | None) -> Task:
    """From what a run keeps. A task of the user's own comes without its code."""
    if name in OF_BUTTONS:
        return (
            Buttons(game, prompt, reasoning) if name == "buttons" else Watch(game, prompt, presses)
        )
    return load_task(name, settings_of(game)) if name in BUILT_IN else Symbols(name, game, prompt)


def settings_of(game: Game | Outline) -> dict[str, Any]:
    """As `load_task` takes them."""
    values = game.model_dump()
    if isinstance(game, Game):
        return values
    return {name: values[name] for name in ("min_rounds", "max_rounds")} | game.settings


def _worded(kind: Any, given: Any, game: Game) -> Any:
    if not isinstance(given, Wording):
        default = DEFAULT_PROMPT if kind is Prompt else DEFAULT_LOG
        given = kind.load(given or default, moving=game.hazard > 0)
    if not isinstance(given, kind):
        raise InputError(f"This task needs a prompt of the class {kind.__name__}.")
    check_told(given.rules, game)
    return given


def _found(source: str) -> Any:
    file, _, name = source.rpartition(":")
    installed = entry_points(group=GROUP)
    if source == "hmm":
        return Hmm
    if not (file.lower().endswith(".py") or source in installed.names):
        known = ", ".join([*BUILT_IN, *sorted(installed.names)])
        raise InputError(f"Unknown task '{source}'. Choose from {known}, or write FILE.py:NAME.")
    if file and not Path(file).is_file():
        raise FileNotFoundError(f"There is no file {file}.")
    try:
        return getattr(_imported(Path(file)), name) if file else installed[source].load()
    except Exception as error:  # The user's code can fail in any way.
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"The task {source} cannot be loaded: {cause}") from error


def _imported(path: Path) -> Any:
    """Under a name of its own, so that it hides no installed module."""
    spec: Any = spec_from_file_location(name := f"beliefprobe_task_{path.stem}", path)
    sys.modules[name] = module = module_from_spec(spec)
    exec(spec.loader.source_to_code(path.read_bytes(), path), vars(module))  # Nothing is cached.
    return module
