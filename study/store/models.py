"""What a model is called, and what its folder says of how to play it."""

from pathlib import Path
from typing import Any, NamedTuple

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.tasks import Game, SequenceTask
from beliefprobe.tasks.catalogue import BUILT_IN, OF_BUTTONS, load_task, name_of_task

CARD = "beliefprobe.json"


class Card(NamedTuple):
    """It holds only for its own `task`."""

    task: str = "buttons"
    prompt: str | Path | None = None
    game: dict[str, Any] | None = None

    def task_for(self, task: Any, game: Any, prompt: Any = None, presses: Any = None) -> Any:
        """The `Task` of these options, with the card's for those that are not given."""
        if task is None and self.task not in BUILT_IN:
            raise InputError(
                f"This model was taught the task {self.task}, whose code a model's folder never "
                "loads by itself. Name a task with --task."
            )
        own = self if task is None or name_of_task(task) == self.task else Card()
        given = game or (None if isinstance(task, SequenceTask) else own.game)
        return load_task(self.task if task is None else task, given, prompt or own.prompt, presses)


def name_of(model: Any) -> str:
    """A folder by its full path, so that it is the same model from any directory."""
    name = str(model if isinstance(model, str | Path) else getattr(model, "name_or_path", ""))
    return (
        str(Path(name).resolve()) if name and Path(name).is_dir() else name or type(model).__name__
    )


def pinned(name: str, revision: str | None) -> str:
    """The commit that a run was made with, wherever the hub's name has moved on to."""
    return f"{name.partition('@')[0]}@{revision}" if revision else name


def files_of(model: str) -> list[Path]:
    """Those of a model's folder that can hold weights, a config or a tokenizer."""
    kinds = (".safetensors", ".json", ".jinja", ".model", ".py")
    found = sorted(Path(model).iterdir()) if Path(model).is_dir() else []
    return [path for path in found if path.suffix in kinds and path.is_file()]


def modified_since(model: str, moment: Path) -> bool:
    """Whether any file of a model's folder was written after that one."""
    return any(x.stat().st_mtime_ns > moment.stat().st_mtime_ns for x in files_of(model))


def card_of(model: Any) -> Card:
    """A model folder may name its task and settings, and a prompt or its file beside it."""
    path = Path(name_of(model), CARD)
    if not path.is_file():
        return Card()
    if not isinstance(card := read_json(path), dict):
        raise InputError(f'{path} must be JSON such as {{"prompt": "urns"}}.')
    prompt: Any = card.get("prompt") and str(card["prompt"])
    if not isinstance(game := card.get("game"), dict | None):
        raise InputError(f"{path}: game must be a table of settings.")
    if (task := str(card.get("task", "buttons"))) in OF_BUTTONS and game:
        Game.parse(game, path)
    return Card(
        task, path.parent / prompt if (path.parent / (prompt or "")).is_file() else prompt, game
    )
