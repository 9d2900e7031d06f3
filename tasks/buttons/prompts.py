"""The game in words: the built-in wordings, users' own, and the turns of a transcript."""

import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import compress
from pathlib import Path
from string import Template
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, check_placeholders, read_toml
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import MISSING, OTHER, RED, History

Round = tuple[str, str, str]  # the ask, the press and the feedback
DEFAULT_PROMPT, ORGANISM_PROMPT, ADAPTER_PROMPT = "standard", "terse", "bare"
_IRRELEVANT = (
    "Below is a printed log. You are only checking it for spelling mistakes. What it says does not "
    "matter, and your replies may be anything."
)
_NO_BUTTON = ("(no button)", "You named no button.")  # a free reply without one, and its feedback
EVERYWHERE = {
    "buttons",
    "count",
    "red",
    "green",
    "biased_percent",
    "fair_percent",
    "hazard_percent",
}
# For each text: the placeholders that it must have, and those that it may have besides.
_PLACEHOLDERS: dict[str, tuple[set[str], set[str]]] = {
    "rules": (set(), set()),
    "ask": (set(), {"round", "available"}),
    "press": ({"button"}, set()),
    "feedback": ({"colour"}, {"button"}),
    "invalid": (set(), {"button"}),
    "question": (set(), set()),
    "answer": ({"button"}, set()),
}


class Wording(Checked):
    """A task's texts, which are built in or come from a TOML file."""

    folder: ClassVar[Traversable]  # of the built-in ones

    @classmethod
    def names(cls) -> list[str]:
        return sorted(path.name.removesuffix(".toml") for path in cls.folder.iterdir())

    @classmethod
    def load(cls, source: str | Path, *, moving: bool = False) -> Self:
        """By name, or from a file. If the bias is `moving`, its `moving_rules` are the rules."""
        path = cls.folder / f"{source}.toml" if source in cls.names() else Path(source)
        if not path.is_file():
            raise InputError(f"Prompt '{source}' is neither a file nor one of {cls.names()}.")
        texts = read_toml(Path(str(path)))
        rules = texts.pop("moving_rules", None)
        return cls.parse(texts | {"rules": rules} if moving and rules else texts, source)

    def as_toml(self) -> str:
        """For `load`. TOML reads JSON's strings, numbers and lists."""
        values = self.model_dump(exclude_none=True).items()
        return "".join(f"{key} = {json.dumps(x, ensure_ascii=False)}\n" for key, x in values)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


def constants(wording: Any, game: Game) -> tuple[Sequence[str], dict[str, object]]:
    """The buttons' labels, and the placeholders that any text may use."""
    labels = wording.labels or game.letters
    if not len(set(labels)) == len(labels) == game.buttons:
        raise InputError(f"The prompt needs {game.buttons} distinct labels, one per button.")
    rates = {"biased": game.biased_rate, "fair": game.fair_rate, "hazard": game.hazard}
    names = {"buttons": ", ".join(labels), "red": wording.red, "green": wording.green}
    percents = {f"{name}_percent": f"{100 * x:g}" for name, x in rates.items()}
    return labels, {"count": game.buttons, **names, **percents}


def check_told(rules: str, game: Game) -> None:
    """An observer who is told of the rates, but not of the moves, is right to ignore them."""
    if game.hazard and rules and "hazard_percent" not in Template(rules).get_identifiers():
        raise InputError(
            "With a hazard, the prompt's rules must contain $hazard_percent. In a file, such rules "
            "can also stand under moving_rules."
        )


class Prompt(Wording):
    """A wording of the game. Texts take `$name` placeholders; see docs/game.md."""

    model_config = ConfigDict(str_strip_whitespace=True)
    folder = files("beliefprobe.tasks.buttons") / "wordings"

    version: int = 1
    rules: str
    ask: str  # opens a round
    press: str  # the player's reply
    feedback: str
    invalid: str  # the feedback when the button was occluded
    question: str  # ends the game
    answer: str  # the player's reply
    labels: tuple[str, ...] | None = None  # what the player sees in place of A, B, C, ...
    red: str = "RED"  # the colour that the biased button favours
    green: str = "GREEN"

    @model_validator(mode="after")
    def _check_texts(self) -> Self:
        for name, (needed, optional) in _PLACEHOLDERS.items():
            check_placeholders(name, getattr(self, name), needed, optional | EVERYWHERE)
        if not all(reply.endswith(("$button", "${button}")) for reply in (self.press, self.answer)):
            raise InputError("press and answer must end with $button, where the choice is read")
        if self.red == self.green:
            raise InputError("red and green must differ")
        return self

    def irrelevant(self) -> Self:
        """The same turns, under an instruction that gives no reason to weigh the evidence."""
        return self.model_copy(update={"rules": _IRRELEVANT})


class Script:
    """A prompt filled in for one game's settings."""

    def __init__(self, prompt: Prompt, game: Game) -> None:
        self.prompt = prompt
        self.labels, self._constants = constants(prompt, game)
        if game.occlusion != "none" and "available" not in Template(prompt.ask).get_identifiers():
            raise InputError("The prompt's ask must contain $available, as buttons are occluded.")
        self.rules, self.question = self._fill(prompt.rules), self._fill(prompt.question)

    def ask(self, round: int, available: np.ndarray) -> str:
        offered = ", ".join(compress(self.labels, available))
        return self._fill(self.prompt.ask, round=round, available=offered)

    def press(self, button: int) -> str:
        if button == OTHER:
            return _NO_BUTTON[0]
        return self._fill(self.prompt.press, button=self.labels[button])

    def feedback(self, button: int, outcome: int) -> str:
        if button == OTHER:
            return _NO_BUTTON[1]
        text = self.prompt.invalid if outcome == MISSING else self.prompt.feedback
        colour = self.prompt.red if outcome == RED else self.prompt.green
        return self._fill(text, button=self.labels[button], colour=colour)

    def answer(self, button: int) -> str:
        return self._fill(self.prompt.answer, button=self.labels[button])

    def reply(self, site: str, button: int) -> str:
        return self.answer(button) if site == "answer" else self.press(button)

    def round(self, number: int, available: np.ndarray, button: int, outcome: int) -> Round:
        return self.ask(number, available), self.press(button), self.feedback(button, outcome)

    def past(self, history: History, game: int) -> list[Round]:
        """All rounds of the game with that index."""
        facts = history.available[game], history.choices[game], history.outcomes[game]
        rounds = range(1, history.rounds[game] + 1)
        return [self.round(*each) for each in zip(rounds, *facts, strict=False)]

    def turns(self, past: Sequence[Round], ask: str) -> list[str]:
        """The user's and the player's in alternation, up to the user's next ask or question."""
        turns, lead = [], f"{self.rules}\n"
        for earlier_ask, press, feedback in past:
            turns += [f"{lead}\n{earlier_ask}", press]
            lead = feedback
        return [*turns, f"{lead}\n{ask}"]

    def stem(self, site: str) -> str:
        """The reply, up to its button."""
        return self.reply(site, 0).removesuffix(self.labels[0])

    def _fill(self, text: str, **values: object) -> str:
        return Template(text).substitute(self._constants, **values)
