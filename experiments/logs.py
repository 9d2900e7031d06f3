"""A model reads a log, and predicts how it goes on. No line depends on what the model says, so a
whole game is read in one pass, with its forks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.experiments.places import Edits, Places, Question
from beliefprobe.experiments.seat import TRIAL_GAMES, TRIAL_ROUNDS, Recording, Seat
from beliefprobe.experiments.transcript import find
from beliefprobe.hooks import Dialogue, Reading
from beliefprobe.hooks.loading.rounding import Contrasts
from beliefprobe.hooks.pool import Task, pooled
from beliefprobe.hooks.scoring import shared_length
from beliefprobe.tasks.episodes import hashed
from beliefprobe.tasks.protocol import LogTask


class LogTexts:
    """A base model reads the log after its BOS. For a chat model it is the reply to a request.

    Each line is tokenised once. A cue has the span of the round that would come next, so that it
    shares its tokens with that round where they agree.
    """

    press_tokens: tuple[int, ...] = ()

    def __init__(self, dialogue: Dialogue, task: LogTask) -> None:
        self._dialogue, self._task, self.n_spans = dialogue, task, task.game.max_rounds + 2
        self._lines = [dialogue.follow(line) for line in task.every_line]
        self._head = cache(self._tokenise_head)
        self.cues, scored = zip(*map(self._fork, task.page.cues), strict=True)
        if len(set(scored)) > 1:
            raise InputError("For this tokenizer, the answers' tokens differ from cue to cue.")
        self.answer_tokens: tuple[int, ...] = scored[0]
        self._check_joints()

    def questions(self, history: Any, game: int, *, presses: bool = True) -> Iterator[Question]:
        whole = self.whole(history, game)
        return (self.question(whole, t + 1) for t in np.flatnonzero(history.asked[game]).tolist())

    def last_question(self, history: Any, game: int) -> Question:
        return self.question(self.whole(history, game), int(history.rounds[game]))

    def whole(self, history: Any, game: int) -> Places:
        """Up to the end of that game's last line."""
        return self.places(self._task.lines(history.take([game]))[0, : history.rounds[game]])

    def question(self, whole: Places, round: int) -> Question:
        start = replace(whole, feedback=whole.feedback[:round]).at_outcome()
        forks = [
            Places(
                self._task.answer_site,
                np.append(start.tokens, cue),
                np.append(start.spans, np.full(len(cue), round + 1)),
                start.feedback,
                self.answer_tokens,
                fork=fork,
            )
            for fork, cue in enumerate(self.cues)
        ]
        return Question(self._task.answer_site, round, forks)

    def longest_games(self) -> Iterator[Places]:
        last, every = self._task.game.max_rounds, range(len(self._lines))
        first = max(every, key=lambda i: len(self._head(i)[0]))
        others = max(every, key=lambda i: len(self._lines[i]))
        yield from self.question(self.places([first, *[others] * (last - 1)]), last).forks

    def variants(self) -> list[list[Places]]:
        return [[self.places([i, i]) for i in alike] for alike in self._task.interchangeable]

    def digest(self) -> str:
        return hashed(self._head(0)[0], *self._lines, *self.cues, np.array(self.answer_tokens))

    def places(self, lines: Sequence[int] | np.ndarray) -> Places:
        (head, opening), rest = self._head(int(lines[0])), [self._lines[i] for i in lines[1:]]
        lengths = [opening, len(head) - opening, *map(len, rest)]
        ends, spans = np.cumsum(lengths), np.repeat(range(len(lengths)), lengths)
        bounds = np.column_stack([ends[:-1], ends[1:]])
        return Places("outcome", np.concatenate([head, *rest]), spans, bounds, ())

    def _encode(self, log: str) -> tuple[np.ndarray, int]:
        """The tokens of a whole text, and how many of them stand before its log."""
        dialogue, (opening, request, *_) = self._dialogue, self._task.page
        if dialogue.chat:
            log = log.lstrip()
            text = dialogue.render([f"{opening}\n{request}".strip(), log])
            find(text, log, len(text) - len(log))
        else:
            log = log if opening else log.lstrip("\n")
            text = opening + log
        ids, starts = dialogue.encode(text)
        before = max(int(np.searchsorted(starts, len(text) - len(log))), dialogue.opened)
        return np.append(dialogue.lacking_start, ids), before + len(dialogue.lacking_start)

    def _tokenise_head(self, line: int) -> tuple[np.ndarray, int]:
        tokens, before = self._encode(self._task.every_line[line])
        return tokens, min(before, len(tokens) - 1)  # A token may span the opening's end.

    def _fork(self, cue: str) -> tuple[np.ndarray, tuple[int, ...]]:
        """The tokens that all answers start with, and each answer's next one."""
        answers = self._task.page.answers
        replies = [self._dialogue.follow(cue + answer).tolist() for answer in answers]
        shared = shared_length(replies)
        scored = tuple(token for reply in replies for token in reply[shared : shared + 1])
        if len(set(scored)) < len(answers):
            raise InputError(
                f"For this tokenizer, the answers {', '.join(map(repr, answers))} cannot be told "
                "apart by one token. Choose words that start differently."
            )
        return np.array(replies[0][:shared], dtype=np.int64), scored

    def _check_joints(self) -> None:
        """The lines' tokens must be those of the whole text, whichever lines meet."""
        count, page = len(self._lines), self._task.page
        for first in range(count):
            lines = [first, *(x for other in range(count) for x in (other, first))]
            log, ours = "".join(self._task.every_line[i] for i in lines), self.places(lines).tokens
            ending = self._dialogue.follow(page.cues[0] + page.answers[0])
            whole = self._encode(log + page.cues[0] + page.answers[0])[0]
            if not np.array_equal(whole, np.append(ours, ending)):
                raise InputError(
                    f"This tokenizer merges {self._task.every_line[first]!r} with its neighbours. "
                    "Start each symbol, and any cue, with a space or a line break."
                )


class LogReader(Seat):
    task: LogTask
    transcripts: LogTexts

    @property
    def held(self) -> int:
        return self.longest + self.task.game.max_rounds * sum(map(len, self.transcripts.cues))

    def play(self, dealt: Any) -> Iterator[list[Recording]]:
        starts = [partial(self._game, dealt, i) for i in range(len(dealt.games))]
        return pooled(starts, self.reader, min(self.games_at_once(), len(starts)))

    def shown(self, dealt: Any, index: int) -> Recording:
        return Recording(dealt.take([index]), relative=True)

    def record(self, played: Recording, question: Question, readings: Sequence[Reading]) -> None:
        for reading in readings:
            played.note(question.site, question.round, reading)
        self.rewrite(played.history, 0, question, self.logits(readings))

    def logits(self, readings: Sequence[Reading]) -> np.ndarray:
        return self.task.logits(np.array([x.logprobs.numpy() for x in readings], dtype=float))

    def rewrite(self, history: Any, index: int, question: Question, logits: np.ndarray) -> None:
        self.task.answered(history, (index, question.round - 1), logits)

    def contrasts(self) -> Contrasts:
        """A prediction in a game, and with its middle or its last observation flipped."""
        games, groups = self.task.deal(range(TRIAL_GAMES), seed=0), []
        games = replace(games, rounds=games.rounds.clip(max=TRIAL_ROUNDS))
        for i, rounds in enumerate(games.rounds.tolist()):
            columns = np.array([x for x in {rounds // 2, rounds - 1} if games.shown[i, x]], int)
            alike = games.join(
                [games.take([i]), self.task.flipped(games, 0 * columns + i, columns)]
            )
            asked = [self.transcripts.last_question(alike, j) for j in range(len(alike.games))]
            groups += [
                [x.query() for x in same] for same in zip(*(x.forks for x in asked), strict=True)
            ]
        return groups

    def _transcribe(self, edits: Edits | None) -> LogTexts:
        return LogTexts(self.dialogue, self.task)

    def _game(self, dealt: Any, index: int) -> Task[Recording]:
        played, texts = Recording(dealt.take([index]), relative=not self._mass), self.transcripts
        game = self.task.with_forks(played.history, self.forks)
        whole, questions = texts.whole(game, 0), list(texts.questions(game, 0))
        rounds = range(1, game.rounds[0] + 1) if "outcome" in self.task.sites else ()
        outcomes = [replace(whole, feedback=whole.feedback[:t]).at_outcome() for t in rounds]
        places = [*outcomes, *(fork for question in questions for fork in question.forks)]
        queries = [x.query(relative=not self._mass) for x in places]
        queries[-1] = replace(queries[-1], whole_path=True)
        readings = iter((yield queries))
        for round in rounds:
            played.note("outcome", round, next(readings))
        for question in questions:
            self.record(played, question, [next(readings) for _ in question.forks])
        return played
