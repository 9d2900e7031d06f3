"""One game as tokens: where each site lies, and which round each token belongs to.

Every query is rendered afresh from the first turn, so it is right even if the chat template
rewrites earlier turns. The tree finds out what is new.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.experiments.places import Edits, Places, Question
from beliefprobe.hooks import Dialogue, Query
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.history import GREEN, MISSING, RED
from beliefprobe.tasks.buttons.prompts import Round, Script
from beliefprobe.tasks.episodes import hashed


class Transcripts:
    """Builds queries. Span 0 is the rules, span t is round t, and the last the final question."""

    def __init__(
        self, dialogue: Dialogue, script: Script, game: Game, edits: Edits | None = None
    ) -> None:
        self._dialogue, self._script, self._game, self._edits = dialogue, script, game, edits
        self.n_spans, self.round = game.max_rounds + 2, script.round
        self._everything = np.ones(game.buttons, dtype=bool)
        self._opening = [self.round(1, self._everything, 0, RED)]
        self.press_tokens = self._scored([], script.ask(1, self._everything), "decision")
        self.answer_tokens = self._scored(self._opening, script.question, "answer")

    def decision(self, past: Sequence[Round], available: np.ndarray) -> tuple[Query, Query | None]:
        """The next round's `decision`, and the `outcome` of the round before it."""
        return self._queries(self.places(past, available))

    def answer(self, past: Sequence[Round]) -> tuple[Query, Query | None]:
        """The `answer` to the final question, and the `outcome` of the round before it."""
        return self._queries(self.places(past))

    def ending(self, history: History, game: int) -> Places:
        """The final question of the game with that index."""
        return self.places(self._script.past(history, game))

    def last_question(self, history: History, game: int) -> Question:
        return Question("answer", int(history.rounds[game]), [self.ending(history, game)])

    def questions(self, history: History, game: int, *, presses: bool = True) -> Iterator[Question]:
        past = self._script.past(history, game)
        for done in range(len(past)):
            if presses:
                available = history.available[game, done]
                yield Question("decision", done + 1, [self.places(past[:done], available)])
            if history.asked[game, done]:
                yield Question("answer", done + 1, [self.places(past[: done + 1])])

    def variants(self) -> list[list[Places]]:
        return [
            [self.places([self.round(1, self._everything, b, colour)]) for colour in (RED, GREEN)]
            for b in range(self._game.buttons)
        ]

    def longest_games(self) -> Iterator[Places]:
        last = self._game.max_rounds
        for button, outcome in product(self._presses(), (RED, GREEN, MISSING)):
            past = [self.round(t, self._everything, button, outcome) for t in range(1, last + 1)]
            yield from (self.places(past), self.places(past[:-1], self._everything))

    def digest(self) -> str:
        return hashed(self.places(self._opening).tokens)

    def places(self, past: Sequence[Round], available: np.ndarray | None = None) -> Places:
        """Up to the next press, if it has buttons `available`; or else up to the final answer."""
        site: str = "answer" if available is None else "decision"
        span, ask = self.n_spans - 1, self._script.question
        if available is not None:
            span, ask = len(past) + 1, self._script.ask(len(past) + 1, available)
        text, ids, starts = self._open(past, ask, site)

        cursor = find(text, self._script.rules, 0) + len(self._script.rules)
        openings, feedbacks = [], []
        for earlier_ask, _, feedback in past:
            openings.append(find(text, earlier_ask, cursor))
            start = find(text, f"{feedback}\n", openings[-1] + len(earlier_ask))
            feedbacks.append((start, cursor := start + len(feedback)))
        openings.append(find(text, ask, cursor))
        spans = np.array([*range(len(past) + 1), span])[np.searchsorted(openings, starts, "right")]
        bounds = np.searchsorted(starts, feedbacks).reshape(-1, 2)
        return Places(site, ids, spans, bounds, self._buttons(site), self.press_tokens)

    def render(self, past: Sequence[Round], ask: str, site: str, button: int) -> str:
        return self._dialogue.render(
            [*self._script.turns(past, ask), self._script.reply(site, button)]
        )

    def _open(
        self, past: Sequence[Round], ask: str, site: str
    ) -> tuple[str, np.ndarray, np.ndarray]:
        """The text, and its tokens with their first characters, up to the one that is read."""
        # The reply is rendered with a letter, so that tokens merge as in a real reply.
        text = self.render(past, ask, site, 0)
        ids, starts = self._dialogue.encode(text)
        if ids[-1] != self._buttons(site)[0]:
            raise InputError("The buttons' tokens change from round to round; reword the replies.")
        return text, ids[:-1], starts[:-1]

    def _presses(self) -> list[int]:
        return list(range(self._game.buttons))

    def _buttons(self, site: str) -> tuple[int, ...]:
        return self.answer_tokens if site == "answer" else self.press_tokens

    def _queries(self, places: Places) -> tuple[Query, Query | None]:
        outcome = places.at_outcome().query(self._edits) if len(places.feedback) else None
        return places.query(self._edits), outcome

    def _scored(self, past: Sequence[Round], ask: str, site: str) -> tuple[int, ...]:
        texts = [self.render(past, ask, site, button) for button in range(self._game.buttons)]
        return self._letters([self._dialogue.encode(text)[0] for text in texts])

    def _letters(self, replies: Sequence[np.ndarray]) -> tuple[int, ...]:
        ids = [reply.tolist() for reply in replies]
        letters = tuple(tokens[-1] for tokens in ids)
        if len(set(letters)) < len(ids) or any(tokens[:-1] != ids[0][:-1] for tokens in ids):
            raise InputError(
                f"For this tokenizer, the replies for {', '.join(self._script.labels)} do not "
                "differ in exactly their last token. Give the prompt labels of one token each."
            )
        return letters


def find(text: str, part: str, start: int) -> int:
    at = text.find(part, start)
    if at < 0:
        raise InputError(f"The model's chat template drops or alters {part[:40]!r}.")
    return at
