"""One game as tokens: where each site lies, and which round each token belongs to.

Every query is rendered afresh from the first turn, so it is right even if the chat template
rewrites earlier turns. The tree finds out what is new.
"""

import hashlib
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from beliefprobe.hooks import Dialogue, Query
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import GREEN, MISSING, RED
from beliefprobe.tasks.prompts import Script

Round = tuple[str, str, str]  # the ask, the press and the feedback


class Transcripts:
    """Builds queries. Span 0 is the rules, span t is round t, and the last the final question."""

    def __init__(self, dialogue: Dialogue, script: Script, game: Game) -> None:
        self._dialogue, self._script, self._game = dialogue, script, game
        self.n_spans = game.max_rounds + 2
        self._everything = np.ones(game.buttons, dtype=bool)
        self._opening = [self.round(1, self._everything, 0, RED)]
        self.press_tokens = self._letters([], script.ask(1, self._everything), script.press)
        self.answer_tokens = self._letters(self._opening, script.question, script.answer)

    def round(self, number: int, available: np.ndarray, button: int, outcome: int) -> Round:
        script = self._script
        return script.ask(number, available), script.press(button), script.feedback(button, outcome)

    def decision(self, past: Sequence[Round], available: np.ndarray) -> tuple[Query, Query | None]:
        """The next round's `decision`, and the `outcome` of the round before it."""
        ask = self._script.ask(len(past) + 1, available)
        return self._queries(past, ask, self._script.press(0), len(past) + 1, self.press_tokens)

    def answer(self, past: Sequence[Round]) -> tuple[Query, Query | None]:
        """The `answer` to the final question, and the `outcome` of the round before it."""
        question, reply = self._script.question, self._script.answer(0)
        return self._queries(past, question, reply, self.n_spans - 1, self.answer_tokens)

    def longest(self) -> int:
        """An upper bound on the tokens of any query."""
        lengths, last = [], self._game.max_rounds
        for button, outcome in product(range(self._game.buttons), (RED, GREEN, MISSING)):
            past = [self.round(t, self._everything, button, outcome) for t in range(1, last + 1)]
            queries = [self.answer(past)[0], self.decision(past[:-1], self._everything)[0]]
            lengths += [len(query.tokens) for query in queries]
        return max(lengths)

    def digest(self) -> str:
        """A hash of a sample game's tokens, which changes with the tokenizer or its template."""
        tokens = np.asarray(self.answer(self._opening)[0].tokens, dtype="<i8")
        return hashlib.sha256(tokens.tobytes()).hexdigest()[:16]

    def _queries(
        self, past: Sequence[Round], ask: str, reply: str, span: int, letters: tuple[int, ...]
    ) -> tuple[Query, Query | None]:
        text = self._render(past, ask, reply)
        ids, starts = self._dialogue.encode(text)
        if ids[-1] != letters[0]:
            raise ValueError("The buttons' tokens change from round to round; reword the replies.")
        # The reply is rendered with a letter, so that tokens merge as in a real reply.
        ids, starts = ids[:-1], starts[:-1]

        cursor = _find(text, self._script.rules, 0) + len(self._script.rules)
        openings = []
        for earlier_ask, _, feedback in past:
            openings.append(_find(text, earlier_ask, cursor))
            cursor = _find(text, f"{feedback}\n", openings[-1] + len(earlier_ask)) + len(feedback)
        openings.append(_find(text, ask, cursor))
        spans = np.array([*range(len(past) + 1), span])[np.searchsorted(openings, starts, "right")]
        end = int(np.searchsorted(starts, cursor))
        outcome = Query(ids[:end], spans=spans[:end]) if past else None
        return Query(ids, letters, spans), outcome

    def _render(self, past: Sequence[Round], ask: str, reply: str) -> str:
        turns, lead = [], f"{self._script.rules}\n"
        for earlier_ask, press, feedback in past:
            turns += [f"{lead}\n{earlier_ask}", press]
            lead = feedback
        return self._dialogue.render([*turns, f"{lead}\n{ask}", reply])

    def _letters(
        self, past: Sequence[Round], ask: str, reply: Callable[[int], str]
    ) -> tuple[int, ...]:
        texts = [self._render(past, ask, reply(button)) for button in range(self._game.buttons)]
        ids = [self._dialogue.encode(text)[0].tolist() for text in texts]
        letters = tuple(tokens[-1] for tokens in ids)
        if len(set(letters)) < len(ids) or any(tokens[:-1] != ids[0][:-1] for tokens in ids):
            raise ValueError(
                f"For this tokenizer, the replies for {', '.join(self._script.labels)} do not "
                "differ in exactly their last token. Give the prompt labels of one token each."
            )
        return letters


def _find(text: str, part: str, start: int) -> int:
    at = text.find(part, start)
    if at < 0:
        raise ValueError(f"The model's chat template drops or alters {part[:40]!r}.")
    return at
