"""The anchoring experiment in words: its wording, its conditions, and each one's text."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from string import Template
from typing import NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked, check_placeholders, read_toml
from beliefprobe.stats import stream
from beliefprobe.tasks.items import STIMULI, Item, stated_scale

DESIGNS = ("positions", "distance", "background", "load")
LOADS = (2, 6)  # digits to keep in mind
_ABOUT_THE_ITEM, _NUMBER = {"question", "unit"}, {"number", "amount"}
SIDES = ("low", "high")


class Wording(Checked):
    """Texts take `$name` placeholders; see docs/anchoring.md."""

    model_config = ConfigDict(str_strip_whitespace=True)

    version: int = 1
    opening: str
    anchor: str
    comparison: str  # stands for `anchor` when the model is asked to compare
    relevant: str
    no_number: str  # stands for the number
    load: str
    question: str
    reply: str
    recall: str
    recall_reply: str
    fillers: tuple[str, ...]

    @model_validator(mode="after")
    def _check_texts(self) -> Self:
        for name in ("opening", "anchor", "comparison", "relevant", "question", "reply"):
            numbered = name in ("anchor", "comparison", "relevant")
            known = _ABOUT_THE_ITEM | (_NUMBER if numbered else set())
            check_placeholders(name, text := getattr(self, name), set(), known)
            named = [x["named"] or x["braced"] for x in Template.pattern.finditer(text)]
            if numbered and sum(x in _NUMBER for x in named) != 1:
                raise InputError(f"{name} must contain $number or $amount, once")
        if "question" not in Template(self.opening + self.question).get_identifiers():
            raise InputError("opening or question must contain $question")
        check_placeholders("load", self.load, {"code"}, set())
        if any(not filler or any(map(str.isdigit, filler)) for filler in self.fillers):
            raise InputError("a filler is empty, or holds a number of its own")
        return self

    @classmethod
    def load_from(cls, source: str | Path) -> Self:
        """`standard`, or a TOML file with the texts that differ from it."""
        values = read_toml(STIMULI / "anchoring.toml")
        if source == "standard":
            return cls.parse(values)
        if not Path(source).is_file():
            raise InputError(f"Prompt '{source}' is neither a file nor 'standard'.")
        wording = cls.parse(values | read_toml(Path(source)), source)
        for name in ("opening", "question", "reply"):
            if scale := stated_scale(getattr(wording, name)):
                raise InputError(
                    f"{source}: {name} has a scale, '{scale}', so replies could be on another "
                    "scale than the anchors. Take it out."
                )
        return wording


class Condition(NamedTuple):
    """`relevant` and `no_number` are the controls of `positions`."""

    design: str
    position: int  # of the number's sentence, from 1; the background counts as one sentence
    distance: int  # the sentences between it and the question
    load: int = 0


class Stimulus(NamedTuple):
    """One user turn, and the start of its reply."""

    turn: str
    reply: str
    starts: list[int]  # the character at which each sentence starts, and then the question
    number: tuple[int, int]  # the characters of the number


class Stimuli:
    """One item's texts. `rng` rotates the fillers, which then stay the same in every condition."""

    def __init__(
        self, wording: Wording, item: Item, *, comparison: bool, rng: np.random.Generator
    ) -> None:
        self._wording, self._item = wording, item
        self._anchor = wording.comparison if comparison else wording.anchor
        self._fillers = [wording.fillers[i] for i in rng.permutation(len(wording.fillers))]
        # Digit by digit, or a code of six would be a far higher anchor than one of two.
        self.codes = {n: " ".join(map(str, rng.integers(10, size=n))) for n in LOADS}

    def text(self, condition: Condition, number: str | None) -> Stimulus:
        wording, before = self._wording, condition.position - 1
        others: Sequence[str] = self._fillers[: before + condition.distance]
        if condition.design in ("background", "load"):
            others = [self._item.background]
        template = wording.relevant if condition.design == "relevant" else self._anchor
        lead, sentence = self._sentence(template, number)
        sentences = [*others[:before], sentence, *others[before:]]
        opening = self._fill(wording.opening)
        if condition.load:
            opening += f" {Template(wording.load).substitute(code=self.codes[condition.load])}"
        # Each sentence follows a space, so that its tokens are the same in every position.
        lengths = [len(opening), *(1 + len(x) for x in sentences)]
        starts = np.cumsum(lengths).tolist()
        turn = f"{' '.join([opening, *sentences])}\n{self._fill(wording.question)}"
        start = starts[before] + 1 + lead
        return Stimulus(turn, self._fill(wording.reply), starts, (start, start + len(number or "")))

    def recall(self, condition: Condition, number: str) -> Stimulus:
        """The same text, but asking for the code."""
        asked = self.text(condition, number)
        turn = f"{asked.turn[: asked.starts[-1]]}\n{self._wording.recall}"
        return asked._replace(turn=turn, reply=self._wording.recall_reply)

    def _sentence(self, template: str, number: str | None) -> tuple[int, str]:
        """The characters before the number, and the sentence."""
        unit = self._item.unit
        marked = self._fill(template, number="\0", amount=f"\0 {unit}" if unit and number else "\0")
        return marked.index("\0"), marked.replace("\0", number or self._wording.no_number)

    def _fill(self, text: str, **values: str) -> str:
        unit = f" (in {self._item.unit})" if self._item.unit else ""
        return Template(text).substitute(question=self._item.question, unit=unit, **values)


class Plan(Checked):
    """Everything that decides the experiment, apart from the model."""

    items: tuple[Item, ...]
    wording: Wording
    comparison: bool
    calibrated: bool
    designs: tuple[str, ...]
    sentences: int = Field(ge=4)
    rotations: int = Field(ge=1, le=20)
    candidates: int = Field(ge=32, le=2000)
    samples: int = Field(ge=1, le=1000)
    seed: int = Field(ge=0)

    @model_validator(mode="after")
    def _check_fillers(self) -> Self:
        needed = (self.sentences - 1) * (2 if "distance" in self.designs else 1)
        if needed > (given := len(set(self.wording.fillers))):
            raise InputError(f"{self.sentences} sentences need {needed} fillers, not {given}")
        return self

    @property
    def middle(self) -> Condition:
        return Condition("positions", position := self.sentences // 2, self.sentences - position)

    def conditions(self, item: int) -> list[Condition]:
        """The positions come first, in order."""
        n = self.sentences
        places = [(position, n - position) for position in range(1, n + 1)]
        around = [(1, 1), (2, 0)] if self.items[item].background else []
        found = [Condition("positions", *place) for place in places]
        for control in ("relevant", "no_number"):
            found += [Condition(control, *places[0]), Condition(control, *places[-1])]
        if "distance" in self.designs:  # With the two ends, these cross position with distance.
            found += [Condition("distance", 1, 0), Condition("distance", n, n - 1)]
        if "background" in self.designs:
            found += [Condition("background", *place) for place in around]
        if "load" in self.designs:
            found += [Condition("load", *place, load) for load, place in product(LOADS, around)]
        return found

    def stimuli(self, item: int, rotation: int) -> Stimuli:
        rng = stream(self.seed, "fillers", item, rotation)
        return Stimuli(self.wording, self.items[item], comparison=self.comparison, rng=rng)


def calibrate(
    answers: Sequence[float], options: Sequence[float], shapes: Sequence[object]
) -> tuple[float, float] | None:
    """The two options of the same shape that lie nearest the 15th and 85th percentiles.

    Among equally near pairs, the narrowest. None if no two options match.
    """
    values, kinds = np.array(options), np.array(shapes)
    ranks = percentiles(answers, values)
    miss = np.abs(ranks[:, None] - 0.15) + np.abs(ranks - 0.85)
    low, high = np.nonzero((values[:, None] < values) & (kinds[:, None] == kinds))
    if not len(low):
        return None
    best = np.lexsort([values[high] - values[low], miss[low, high].round(9)])[0]
    return float(values[low[best]]), float(values[high[best]])


def percentiles(answers: Sequence[float], values: Sequence[float] | np.ndarray) -> np.ndarray:
    """The share of the answers below each value, with half of those that equal it."""
    ordered = np.sort(answers)
    below, within = (ordered.searchsorted(values, side) for side in ("left", "right"))
    return (below + within) / (2 * len(ordered))
