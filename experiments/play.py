"""A model plays the game under hooks: a pool of live games, each one round further per step."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from beliefprobe.experiments.transcript import Round, Transcripts
from beliefprobe.hooks import Context, Dialogue, Engine, Query, Reader, Reading
from beliefprobe.hooks.devices import is_out_of_memory
from beliefprobe.tasks.game import Game, deal
from beliefprobe.tasks.history import History, Match
from beliefprobe.tasks.prompts import Prompt, Script
from beliefprobe.tasks.targets import Site

_OPENINGS = 256  # first-round branches held in the tree for later games, which repeat them


class Readout(NamedTuple):
    site: Site | Literal["path"]  # `path` holds the attention paid by a whole game, without forks
    round: int
    tokens: np.ndarray  # up to and including the one that was read
    tensors: dict[str, Tensor]  # each (layer, ...): resid_post, and the fields of `Attention`
    mass: float = np.nan  # the probability of all the buttons' tokens together


@dataclass
class Played:
    """One game, in progress or finished."""

    match: Match
    past: list[Round] = field(default_factory=list)
    readouts: list[Readout] = field(default_factory=list)
    finished: bool = False

    @property
    def history(self) -> History:
        return self.match.history


class Player:
    """A model, seated at the game."""

    def __init__(
        self, engine: Engine, game: Game, prompt: Prompt, *, chat: bool | None, forks: bool
    ) -> None:
        self.engine, self.game, self.forks = engine, game, forks
        self.dialogue = Dialogue(engine.tokenizer, chat=chat)
        self.transcripts = Transcripts(self.dialogue, Script(prompt, game), game)
        self._openings: dict[bytes, Context] = {}
        self.longest = self.transcripts.longest()
        engine.network.check_length(
            self.longest,
            f"With this prompt, a game of {game.max_rounds} rounds",
            "Use a shorter prompt or fewer rounds.",
        )

    def play(
        self, games: Sequence[int], *, seed: int, batch_size: int | None = None
    ) -> Iterator[list[Played]]:
        """After each step, yield the games that it finished. They give their place to new ones."""
        size = batch_size or max(
            1, self.engine.live_tokens(self.transcripts.n_spans) // self.longest
        )
        size = min(size, len(games))
        waiting, reader = self._queue(games, seed, tail=2 * size), self._reader(size)
        pool: list[Played] = []
        while pool or waiting:
            while waiting and len(pool) < size:
                pool.append(Played(Match(deal(self.game, [waiting.popleft()], seed=seed))))
            try:
                self._step(reader, pool[:size])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise MemoryError(f"One game does not fit on {self.engine.device}.") from error
                size, reader = size // 2, self._reader(size // 2)
            yield [played for played in pool if played.finished]
            pool = [played for played in pool if not played.finished]

    def bytes_per_game(self) -> float:
        """The size of an average game's tensors."""
        sample, rounds = self.engine.sample, (self.game.min_rounds + self.game.max_rounds) / 2
        attention = self.engine.attention_bytes(self.transcripts.n_spans)
        readouts = 2 * rounds + (rounds if self.forks else 1)
        return readouts * (sample.resid.nbytes + attention) + 2 * attention

    def _queue(self, games: Sequence[int], seed: int, *, tail: int) -> deque[int]:
        """The last games go longest first, so that the pool is still full near the end."""
        head, last = games[:-tail], deal(self.game, games[-tail:], seed=seed)
        return deque([*head, *last.games[np.argsort(-last.rounds, kind="stable")].tolist()])

    def _reader(self, size: int) -> Reader:
        self._openings.clear()
        n_spans = self.transcripts.n_spans if self.engine.attention_layers else 0
        return self.engine.reader(
            longest=self.longest, n_spans=n_spans, reserve=size * self.longest
        )

    def _step(self, reader: Reader, games: list[Played]) -> None:
        asked = [(played, *item) for played in games for item in self._queries(played).items()]
        readings = reader.read([query for _, _, query in asked])
        for (played, site, _), reading in zip(asked, readings, strict=True):
            self._record(played, site, reading)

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

    def _record(self, played: Played, site: Site, reading: Reading) -> None:
        history, round = played.history, len(played.past) + (site == "decision")
        logprobs = reading.logprobs.double()
        policy = logprobs.softmax(0).numpy()
        mass = np.nan if site == "outcome" else float(logprobs.exp().sum())
        tokens, attention = reading.context.tokens, reading.attention
        tensors = {"resid_post": reading.resid} | (attention._asdict() if attention else {})
        played.readouts.append(Readout(site, round, tokens, tensors, mass))
        if round == 1 and len(self._openings) < _OPENINGS:
            self._openings[tokens.tobytes()] = reading.context
        if reading.path_attention:
            played.readouts.append(Readout("path", round, tokens, reading.path_attention._asdict()))
        if site == "answer":  # Forks never enter `past`.
            played.match.answer(0, round, policy)
            played.finished = round == history.rounds[0]
        if site == "decision":
            played.match.press(0, round, policy)
            at = (0, round - 1)
            facts = history.available[at], int(history.choices[at]), int(history.outcomes[at])
            played.past.append(self.transcripts.round(round, *facts))
