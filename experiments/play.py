"""A model plays the game under hooks: a pool of live games, each one round further per step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from beliefprobe.experiments.places import Edits, Question
from beliefprobe.experiments.seat import TRIAL_GAMES, TRIAL_ROUNDS, Recording, Seat
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Context, Engine, Query, Reader, Reading
from beliefprobe.hooks.loading.rounding import Contrasts
from beliefprobe.hooks.pool import Task, one, pooled, together
from beliefprobe.tasks import History
from beliefprobe.tasks.buttons.game import Deal
from beliefprobe.tasks.buttons.history import GREEN, RED, Match
from beliefprobe.tasks.buttons.prompts import Round, Script
from beliefprobe.tasks.buttons.reasoning import Trace
from beliefprobe.tasks.buttons.task import Buttons

_OPENINGS = 256  # first-round branches held in the tree for later games, which repeat them


class Turn(NamedTuple):
    reading: Reading
    trace: Trace | None = None


class Played(Recording):
    """One game, in progress or finished."""

    def __init__(self, match: Match, *, relative: bool = False) -> None:
        super().__init__(match.history, relative=relative)
        self.match, self.past = match, list[Round]()

    def luck(self, site: str) -> float:
        """The uniform number that was dealt for the next press, or for the answer before it."""
        deal, done = self.match.deal, len(self.past)
        return deal.sample_luck[0, done] if site == "decision" else deal.answer_luck[0, done - 1]


class Player(Seat):
    """A model that presses the buttons itself."""

    transcripts: Transcripts

    def __init__(self, engine: Engine, task: Buttons, **options: Any) -> None:
        self.game, self.script = task.game, Script(task.prompt, task.game)
        self._openings: dict[bytes, Context] = {}
        super().__init__(engine, task, **options)

    def play(self, dealt: Deal) -> Iterator[list[Played]]:
        size = min(self.games_at_once(), len(dealt.games))
        starts = [partial(self._game, dealt, i) for i in _queue(dealt.rounds, tail=2 * size)]
        return pooled(starts, self.reader, size)

    def reader(self, games: int = 0) -> Reader:
        self._openings.clear()
        return super().reader(games)

    def shown(self, dealt: Deal, index: int) -> Played:
        played = Played(Match(dealt.take([index])), relative=True)
        for _ in range(dealt.rounds[index]):
            self.press(played, np.full(self.game.buttons, np.nan))
        return played

    def record(self, played: Played, question: Question, readings: Sequence[Reading]) -> None:
        played.match.answer(0, question.round, played.note("answer", question.round, readings[0]))

    def logits(self, readings: Sequence[Reading]) -> np.ndarray:
        return readings[0].logprobs.double().numpy()

    def rewrite(self, history: History, index: int, question: Question, logits: np.ndarray) -> None:
        probs = history.answer_probs if question.site == "answer" else history.sample_probs
        probs[index, question.round - 1] = softmax(logits)

    def contrasts(self) -> Contrasts:
        """The answer in a game, and with its middle or its last outcome flipped; and each press."""
        game, transcripts, rng = self.game, self.transcripts, np.random.default_rng(0)
        rounds, everything = min(game.max_rounds, TRIAL_ROUNDS), np.ones(game.buttons, dtype=bool)
        groups: list[list[Query]] = []
        for _ in range(TRIAL_GAMES):
            presses, reds = rng.integers(game.buttons, size=rounds), rng.random(rounds) < 0.5
            pasts = [
                [
                    transcripts.round(
                        t + 1, everything, press, RED if red != (t == flip) else GREEN
                    )
                    for t, (press, red) in enumerate(zip(presses, reds, strict=True))
                ]
                for flip in dict.fromkeys([None, rounds // 2, rounds - 1])
            ]
            groups.append([transcripts.places(past).query() for past in pasts])
            groups += [
                [transcripts.places(pasts[0][:t], everything).query()] for t in range(1, rounds)
            ]
        return groups

    def press(self, played: Played, policy: np.ndarray, choice: int | None = None) -> None:
        """Play the next round."""
        history, done = played.history, len(played.past)
        played.match.press(0, done + 1, policy, choice)
        press, outcome = int(history.choices[0, done]), int(history.outcomes[0, done])
        played.past.append(
            self.transcripts.round(done + 1, history.available[0, done], press, outcome)
        )

    def _transcribe(self, edits: Edits | None) -> Transcripts:
        return Transcripts(self.dialogue, self.script, self.game, edits)

    def _game(self, dealt: Deal, index: int) -> Task[Played]:
        played = Played(Match(dealt.take([index])))
        for _ in range(dealt.rounds[index] + 1):
            yield from self._step(played)
        return played

    def _step(self, played: Played) -> Task[None]:
        """When it returns, its readings are dropped, and the tree frees their forks."""
        queries = self._queries(played)
        turns = yield from together(self._turn(played, *asked) for asked in queries.items())
        for site, turn in zip(queries, turns, strict=True):
            self._record(played, site, turn)

    def _turn(self, played: Played, site: str, query: Query) -> Task[Turn]:
        return Turn((yield from one(query)))

    def _queries(self, played: Played) -> dict[str, Query]:
        """What follows the last feedback, in the order in which it is recorded."""
        done, last = len(played.past), played.history.rounds[0]
        outcome = answer = decision = None
        if done == last or (done and self.forks):
            answer, outcome = self.transcripts.answer(played.past)
            answer = replace(answer, whole_path=done == last)
        if done < last:
            available = played.history.available[0, done]
            decision, outcome = self.transcripts.decision(played.past, available)
        queries: dict[str, Query | None]
        queries = {"outcome": outcome, "answer": answer, "decision": decision}
        return {site: query for site, query in queries.items() if query}

    def _record(self, played: Played, site: str, turn: Turn) -> None:
        (reading, trace), round = turn, len(played.past) + (site == "decision")
        policy, choice = played.note(site, round, reading, trace), trace.choice if trace else None
        if trace:
            # Choices that follow a sampled thought have no probabilities. But in a replay the
            # presses are another's, and only these columns can carry the model's own.
            replay = played.match.deal.presses is not None
            policy = trace.policy if replay else np.full_like(policy, np.nan)
        elif round == 1 and len(self._openings) < _OPENINGS:
            self._openings[reading.context.tokens.tobytes()] = reading.context
        if site == "answer":  # Forks never enter `past`.
            played.match.answer(0, round, policy, choice)
        if site == "decision":
            self.press(played, policy, choice)


def _queue(rounds: np.ndarray, *, tail: int) -> list[int]:
    """The last games go longest first, so that the pool is still full near the end."""
    games = list(range(len(rounds)))
    return [*games[:-tail], *sorted(games[-tail:], key=lambda i: -rounds[i])]
