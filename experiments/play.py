"""A model plays the game under hooks: a pool of live games, each one round further per step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from beliefprobe.errors import InputError
from beliefprobe.experiments.places import Edits
from beliefprobe.experiments.transcript import Round, Transcripts
from beliefprobe.hooks import Context, Dialogue, Engine, Query, Reader, Reading
from beliefprobe.hooks.pool import Task, one, pooled, together
from beliefprobe.tasks import Game, History, Prompt
from beliefprobe.tasks.buttons.game import Deal
from beliefprobe.tasks.buttons.history import Match
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.buttons.reasoning import Trace
from beliefprobe.tasks.buttons.targets import Site, average_readouts

_OPENINGS = 256  # first-round branches held in the tree for later games, which repeat them


class Readout(NamedTuple):
    site: Site | Literal["path"]  # `path` holds the attention paid by a whole game, without forks
    round: int
    tokens: np.ndarray  # up to and including the one that was read
    tensors: dict[str, Tensor]  # each (layer, ...): the hook points, and `Attention`'s fields
    mass: float = np.nan  # the probability of all the buttons' tokens together
    trace: Trace | None = None


class Turn(NamedTuple):
    reading: Reading
    trace: Trace | None = None


@dataclass
class Played:
    """One game, in progress or finished."""

    match: Match
    past: list[Round] = field(default_factory=list)
    readouts: list[Readout] = field(default_factory=list)

    @property
    def history(self) -> History:
        return self.match.history

    def luck(self, site: Site) -> float:
        """The uniform number that was dealt for the next press, or for the answer before it."""
        deal, done = self.match.deal, len(self.past)
        return deal.sample_luck[0, done] if site == "decision" else deal.answer_luck[0, done - 1]

    def note(
        self, site: Site, round: int, reading: Reading, trace: Trace | None = None
    ) -> np.ndarray:
        """Keep what was read, and give the probabilities of the buttons among themselves."""
        logprobs, attention = reading.logprobs.double(), reading.attention
        mass = float(logprobs.exp().sum()) if len(logprobs) else np.nan
        tensors = reading.points | (attention._asdict() if attention else {})
        mass = trace.mass if trace else mass
        self.readouts.append(Readout(site, round, reading.context.tokens, tensors, mass, trace))
        if path := reading.path_attention:
            self.readouts.append(Readout("path", round, reading.context.tokens, path._asdict()))
        return logprobs.softmax(0).numpy()


class Player:
    """A model, seated at the game. It reads resid_post, any other `hooks`, and `attention`."""

    def __init__(
        self,
        engine: Engine,
        game: Game,
        prompt: Prompt,
        *,
        chat: bool | None,
        forks: bool,
        hooks: Sequence[str] = (),
        attention: bool = True,
        edits: Edits | None = None,
        batch_size: int | None = None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError("batch_size must be at least 1.")
        self.engine, self.game, self.forks = engine, game, forks
        self._hooks, self._batch_size = hooks, batch_size
        self.dialogue, self.script = Dialogue(engine.tokenizer, chat=chat), Script(prompt, game)
        self.transcripts = self._transcribe(edits)
        self._n_spans = self.transcripts.n_spans if attention and engine.attention_layers else 0
        self._openings: dict[bytes, Context] = {}
        self.longest_game = max((x.tokens for x in self.transcripts.longest_games()), key=len)
        self.longest = len(self.longest_game)
        engine.network.check_length(
            self.longest,
            f"With this prompt, a game of {game.max_rounds} rounds",
            "Use a shorter prompt or fewer rounds.",
        )

    def play(self, dealt: Deal) -> Iterator[list[Played]]:
        """After each step, yield the games that it finished. They give their place to new ones."""
        size = min(self.games_at_once(), len(dealt.games))
        starts = [partial(self._game, dealt, i) for i in _queue(dealt.rounds, tail=2 * size)]
        return pooled(starts, self.reader, size)

    def games_at_once(self, *, patching: bool = False) -> int:
        room = self.engine.live_tokens(self._n_spans, patching=patching)
        return self._batch_size or max(1, room // self.longest)

    def patching_batches(self, games: int) -> list[np.ndarray]:
        """Indices in batches of about equal size, with room in the tree for an edited copy."""
        size = max(1, self.games_at_once(patching=True) // 2)
        return np.array_split(np.arange(games), -(-games // size))

    def check(self, edits: Edits) -> None:
        """Refuse edits that name what the model lacks, or that would touch no token of any game."""
        if not callable(edits):
            raise InputError("Give a function from a game's places to edits, not the edits alone.")
        queries = [places.query(edits) for places in self.transcripts.longest_games()]
        for query in queries:
            self.engine.anatomy.check(query, 0)
        if not any(query.placed for query in queries):
            raise InputError("These edits touch no token, even in the longest game.")

    def bytes_per_game(self, sites: Sequence[Site]) -> tuple[float, float]:
        """The size of an average game's activations at those sites, and of its attention."""
        readouts = average_readouts(self.game, forks=self.forks)
        activations = sum(readouts[site] for site in sites) * self.engine.reading_bytes(self._hooks)
        return activations, (sum(readouts.values()) + 2) * self.engine.attention_bytes(
            self._n_spans
        )

    def reader(self, games: int = 0) -> Reader:
        """A new reader, with room set aside for that many games."""
        self._openings.clear()
        return self.engine.reader(
            longest=self.longest,
            n_spans=self._n_spans,
            reserve=games * self.longest,
            hooks=self._hooks,
            frozen=True,
        )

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

    def _turn(self, played: Played, site: Site, query: Query) -> Task[Turn]:
        return Turn((yield from one(query)))

    def _queries(self, played: Played) -> dict[Site, Query]:
        """What follows the last feedback, in the order in which it is recorded."""
        done, last = len(played.past), played.history.rounds[0]
        outcome = answer = decision = None
        if done == last or (done and self.forks):
            answer, outcome = self.transcripts.answer(played.past)
            answer = replace(answer, whole_path=done == last)
        if done < last:
            available = played.history.available[0, done]
            decision, outcome = self.transcripts.decision(played.past, available)
        queries: dict[Site, Query | None]
        queries = {"outcome": outcome, "answer": answer, "decision": decision}
        return {site: query for site, query in queries.items() if query}

    def _record(self, played: Played, site: Site, turn: Turn) -> None:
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
