"""`watch`: the same buttons as a log. A sampler presses, and the model predicts the next colour.

After each round there is a fork for each button a, which gives d[a] = logit(RED) − logit(GREEN).
softmax(d) stands where the instructed game has its answer, so that the same analyses apply.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from string import Template
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict, model_validator
from scipy.special import softmax

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import check_placeholders
from beliefprobe.tasks.buttons.agents import load_agent
from beliefprobe.tasks.buttons.game import Game, deal
from beliefprobe.tasks.buttons.history import MISSING, History
from beliefprobe.tasks.buttons.prompts import EVERYWHERE, Wording, constants
from beliefprobe.tasks.buttons.simulation import play_out
from beliefprobe.tasks.buttons.table import from_table, to_table
from beliefprobe.tasks.buttons.task import OfButtons
from beliefprobe.tasks.protocol import LogTask, Page

DEFAULT_LOG, DEFAULT_PRESSES = "log", "random"
_COLOUR = " $colour"


class Log(Wording):
    """A wording of `watch`. Texts take `$name` placeholders; see docs/tasks.md."""

    model_config = ConfigDict(str_strip_whitespace=True)
    folder = files("beliefprobe.tasks.buttons") / "log_wordings"

    version: int = 1
    rules: str = ""  # stand above the log
    request: str = "Write a log of buttons and the colours that they showed."  # to a chat model
    line: str = "$button $colour"
    labels: tuple[str, ...] | None = None
    red: str = "red"  # the colour that the biased button favours
    green: str = "green"
    nothing: str = "nothing"  # in place of the colour, after a press that showed none

    @model_validator(mode="after")
    def _check_texts(self) -> Self:
        check_placeholders("line", self.line, {"button", "colour"}, EVERYWHERE)
        check_placeholders("request", self.request, set(), EVERYWHERE)
        if self.rules:
            check_placeholders("rules", self.rules, set(), EVERYWHERE)
        stem = self.line.removesuffix(_COLOUR)
        if "colour" in Template(stem).get_identifiers():
            raise InputError("line must end with a space and $colour, which is what is predicted")
        if len({self.red, self.green, self.nothing} - {""}) < 3:
            raise InputError("red, green and nothing must differ, and not be empty")
        return self


@dataclass(frozen=True)
class Watched(History):
    """Its `answers` are the buttons from which RED is expected most."""

    odds: np.ndarray = field(default_factory=lambda: np.empty(0))  # (game, round, button): d

    def __post_init__(self) -> None:
        if not self.odds.size:
            object.__setattr__(self, "odds", np.full(self.available.shape, np.nan))


@dataclass(frozen=True)
class Watch(OfButtons, LogTask):
    game: Game
    prompt: Log = field(default_factory=Log)
    presses: str | None = DEFAULT_PRESSES  # an agent's name or file; None for those of a table

    name = "watch"
    sites = ("outcome", "prediction")
    patch_sites = ("outcome", "prediction", "span")

    @cached_property
    def page(self) -> Page:  # type: ignore[override]
        log, (labels, values) = self.prompt, constants(self.prompt, self.game)
        stem = Template(log.line.removesuffix(_COLOUR))
        cues = [f"\n{stem.substitute(values, button=label)}" for label in labels]
        rules, request = (Template(x).substitute(values) for x in (log.rules, log.request))
        return Page(rules, request, cues, [f" {log.red}", f" {log.green}"])

    @cached_property
    def every_line(self) -> list[str]:  # type: ignore[override]
        colours = self.prompt.nothing, self.prompt.green, self.prompt.red
        return [f"{cue} {colour}" for cue in self.page.cues for colour in colours]

    @property
    def interchangeable(self) -> list[range]:
        return [range(3 * button + 1, 3 * button + 3) for button in range(self.game.buttons)]

    def lines(self, episodes: History) -> np.ndarray:
        return 3 * episodes.choices + episodes.outcomes - MISSING

    def forks(self, site: str) -> Sequence[str]:
        return self.game.letters if site == self.answer_site else ()

    def deal(self, games: Iterable[int], *, seed: int) -> Watched:
        _, sampler = load_agent(self.presses or DEFAULT_PRESSES, self.game)
        dealt = deal(self.game, games, seed=seed)
        return self.replayed(play_out(sampler, self.game, dealt, forks=False), seed=seed)

    def replayed(self, episodes: History, *, seed: int) -> Watched:
        facts = episodes.games, episodes.rounds, episodes.biased_at, episodes.available
        shown: dict[str, Any] = {"choices": episodes.choices, "outcomes": episodes.outcomes}
        return replace(Watched.blank(*facts), **shown, asked=episodes.asked.copy())

    def reproduces(self, episodes: History, *, seed: int) -> bool:
        dealt = self.deal(episodes.games, seed=seed) if self.presses else episodes
        return self.digest(dealt) == self.digest(episodes)

    def logits(self, logprobs: np.ndarray) -> np.ndarray:
        return logprobs[:, 0] - logprobs[:, 1]

    def answered(self, episodes: Watched, at: tuple[int, int], logits: np.ndarray) -> None:
        episodes.odds[at], episodes.answer_probs[at] = logits, softmax(logits)
        episodes.answers[at] = logits.argmax()

    def to_table(self, episodes: Watched, *, agent: str) -> pd.DataFrame:
        table = to_table(episodes, self.game, agent=agent)
        odds = np.full((len(table), self.game.buttons), np.nan)
        odds[table.phase != "sample"] = episodes.odds[episodes.asked]
        return table.join(pd.DataFrame(odds, columns=self._odds))

    def from_table(self, table: pd.DataFrame) -> Watched:
        [history] = from_table(table, self.game).values()
        watched = Watched(**vars(history))
        answers = table[table.phase != "sample"].sort_values(["game", "round"])
        watched.odds[watched.asked] = answers[self._odds]
        return watched

    def describe(self) -> str:
        return (
            f"{super().describe()} The model read the presses and colours as a log, and predicted "
            "each button's next colour."
        )

    @property
    def _odds(self) -> list[str]:
        return [f"odds_{letter}" for letter in self.game.letters]
