"""What a model is called, and what its folder says of how to play it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.prompts import DEFAULT_PROMPT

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


def card_of(model: Any) -> Card:
    """A model folder may name its game, and its prompt: a built-in one, or a file beside it."""
    path = Path(name_of(model), CARD)
    if not path.is_file():
        return Card()
    try:
        card = json.loads(path.read_bytes())
        prompt = str(card.get("prompt", DEFAULT_PROMPT))
    except (ValueError, AttributeError) as error:
        raise ValueError(f'{path} must be JSON such as {{"prompt": "urns"}}.') from error
    return Card(
        path.parent / prompt if (path.parent / prompt).is_file() else prompt,
        Game.parse(card["game"], path) if "game" in card else None,
    )
