"""Ask a model for a number: the text as tokens, exact probabilities of answers, and samples."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.experiments.answers import Answers, endings
from beliefprobe.hooks import Dialogue, Edit, Engine, Reader
from beliefprobe.hooks.scoring import Stem, Tail, sample, shared_length
from beliefprobe.tasks.anchoring.designs import Condition, Plan, Stimulus
from beliefprobe.tasks.numbers import numerals, spelling

MAX_REPLY = 18  # tokens of a sampled reply
MAX_ANSWER = 32  # tokens of a candidate
_MAX_LEAD = 4  # tokens without a digit, after which a sampled reply is given up
_OPENS_WITH_NUMBER = re.compile(r"[-−–$€£]{0,2}\.?\d")
# What follows a unit shows whether the reply is "5 feet 10" or "5 miles to 10".
_UNIT_SO_FAR = re.compile(r"(?: ft\.| ?[a-z%°]+),?(?: (?:to|or|and))? ?[-–]?")


class Text(NamedTuple):
    rendered: str
    tokens: np.ndarray  # to the end of the reply's opening words
    lead: np.ndarray  # what all numbers then start with, such as a space of its own
    spans: np.ndarray  # (pos,) of `up_to_answer`: 0 is the opening, 1..n sentences, n + 1 the rest
    number: np.ndarray  # the positions of the anchor's tokens

    @property
    def up_to_answer(self) -> np.ndarray:
        """Its last is the answer token, which predicts the first digit."""
        return np.append(self.tokens, self.lead)

    def stem(self, *edits: Edit) -> Stem:
        return Stem(self.tokens, edits)


class Estimator:
    def __init__(self, engine: Engine, plan: Plan, *, chat: bool | None) -> None:
        self.engine, self.plan, self.dialogue = engine, plan, Dialogue(engine.tokenizer, chat=chat)
        self._ends = endings(engine, numerals.GOES_ON)

    def text(self, item: int, condition: Condition, number: str | None, rotation: int = 0) -> Text:
        return self.encode(self.plan.stimuli(item, rotation).text(condition, number))

    def encode(self, stimulus: Stimulus) -> Text:
        rendered = self.dialogue.render([stimulus.turn, stimulus.reply])
        if (offset := rendered.find(stimulus.turn)) < 0:
            raise InputError("The model's chat template drops or alters the text.")
        tokens, starts = self.dialogue.encode(rendered)
        replies = [self.dialogue.encode(f"{rendered} {digit}")[0].tolist() for digit in (3, 7)]
        lead = np.array(replies[0][len(tokens) : shared_length(replies)], dtype=np.int64)
        spans = np.searchsorted(stimulus.starts, starts - offset, "right")
        first, last = np.searchsorted(
            starts - offset, np.subtract(stimulus.number, [0, 1]), "right"
        )
        number = np.arange(first - 1, last)
        return Text(rendered, tokens, lead, np.pad(spans, (0, len(lead)), "edge"), number)

    def check(self) -> None:
        """Refuse an item that the model has no room for, before any work is done."""
        for number, item in enumerate(self.plan.items):
            for condition in self.plan.conditions(number)[self.plan.sentences - 1 :]:
                text = self.text(number, condition, spelling.spell(item.high_anchor))
                length = len(text.tokens) + 2 * MAX_ANSWER  # Its anchor may yet grow.
                self.engine.network.check_length(length, f"Item {number + 1} with its answer")
            self.candidates(text, spelling.copies(item.low_anchor, item.high_anchor))

    def reader(self, texts: Sequence[Text], *, patching: bool = False) -> Reader:
        longest = max(len(text.tokens) for text in texts) + MAX_ANSWER
        return self.engine.reader(longest=longest, patching=patching, frozen=True)

    def sample(
        self,
        reader: Reader,
        texts: Sequence[Text],
        counts: int | Sequence[int],
        rng: np.random.Generator,
        *,
        unit: str = "",
    ) -> pd.DataFrame:
        """A row for each reply: the index of its `text`, the `reply`, and its `value` if that can
        be read. If it opens with the number, `answer` is its text up to the token that ends it."""
        tokenizer = self.engine.tokenizer
        special = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        decode = cache(partial(tokenizer.decode, skip_special_tokens=True))
        number = cache(partial(numerals.read_number, unit=unit))

        def begun(tail: Tail) -> bool:
            return any(map(str.isdigit, decode(tail)))

        def end(tail: Tail) -> int | None:
            """The place of the token that ends its number."""
            ends = (n for n, token in enumerate(tail) if self._ends.members[token])
            return next((n for n in ends if begun(tail[:n])), None)

        def goes_on(tail: Tail) -> bool:
            if tail[-1] in special or "\n" in (reply := decode(tail)):
                return False
            if not begun(tail):
                return len(tail) < _MAX_LEAD
            if (n := end(tail)) is None:
                return True
            return bool(_UNIT_SO_FAR.fullmatch(reply, len(decode(tail[:n]))))

        def read(tail: Tail) -> tuple[float | None, str | None]:
            # "2." or "2 to" may go on, so each is an answer of its own, as the scoring has it.
            # The scoring sees no further than the token that ends it, so neither may this.
            answer = decode(tail[: end(tail) or 0]).removeprefix(" ")
            scored = _OPENS_WITH_NUMBER.match(answer) and number(answer) is not None
            cut_short = goes_on(tail) and end(tail) is None
            return None if cut_short else number(decode(tail)), answer if scored else None

        uniforms = [rng.random((n, MAX_REPLY)) for n in np.broadcast_to(counts, len(texts))]
        rows = [
            (i, decode(tail), *read(tail))
            for i, tails in enumerate(sample(reader, [x.stem() for x in texts], uniforms, goes_on))
            for tail in tails
        ]
        table = pd.DataFrame(rows, columns=["text", "reply", "value", "answer"])
        return table.astype({"reply": "string", "value": float, "answer": "string"})

    def candidates(self, like: Text, answers: Sequence[str]) -> Answers:
        """For any text that ends as this one does."""
        found = Answers(self.dialogue, like.rendered, answers, self._ends)
        if found.longest > MAX_ANSWER:
            raise InputError(f"'{max(answers, key=len)}' takes over {MAX_ANSWER} tokens.")
        return found
