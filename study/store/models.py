"""What a model is called, and what its folder says of how to play it."""

from pathlib import Path
from typing import Any, NamedTuple

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.buttons.prompts import DEFAULT_PROMPT

CARD = "beliefprobe.json"


class Card(NamedTuple):
    prompt: str | Path = DEFAULT_PROMPT
    game: Game | None = None

    def wording(self, given: str | Path | Prompt | None) -> Prompt:
        return given if isinstance(given, Prompt) else Prompt.load(given or self.prompt)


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
    """A model folder may name its game, and its prompt: a built-in one, or a file beside it."""
    path = Path(name_of(model), CARD)
    if not path.is_file():
        return Card()
    if not isinstance(card := read_json(path), dict):
        raise InputError(f'{path} must be JSON such as {{"prompt": "urns"}}.')
    prompt = str(card.get("prompt", DEFAULT_PROMPT))
    return Card(
        path.parent / prompt if (path.parent / prompt).is_file() else prompt,
        Game.parse(card["game"], path) if "game" in card else None,
    )
