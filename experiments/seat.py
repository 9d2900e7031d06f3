"""`Seat`: a model at a task. Play, controls, patches and interventions need no more than this."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from beliefprobe.errors import InputError
from beliefprobe.experiments.places import Edits, Places, Question
from beliefprobe.hooks import Dialogue, Engine, Reader, Reading
from beliefprobe.hooks.loading.rounding import Contrasts
from beliefprobe.tasks.buttons.reasoning import Trace
from beliefprobe.tasks.protocol import LogTask, Task

TRIAL_GAMES, TRIAL_ROUNDS = 3, 6  # of `contrasts`


class Readout(NamedTuple):
    site: str  # or `path`, which holds the attention paid by a whole game, without forks
    round: int
    tokens: np.ndarray  # up to and including the one that was read
    tensors: dict[str, Tensor]  # each (layer, ...): the hook points, and `Attention`'s fields
    mass: float = np.nan  # the probability of all the scored tokens together
    trace: Trace | None = None


class Recording:
    """One game, and what has been read of it."""

    def __init__(self, history: Any, *, relative: bool = False) -> None:
        """`relative` readings say nothing of the mass of the scored tokens."""
        self.history, self.readouts, self._relative = history, list[Readout](), relative

    def note(
        self, site: str, round: int, reading: Reading, trace: Trace | None = None
    ) -> np.ndarray:
        """Keep what was read, and give the probabilities of the scored tokens among themselves."""
        logprobs, attention = reading.logprobs.double(), reading.attention
        mass = float(logprobs.exp().sum()) if len(logprobs) and not self._relative else np.nan
        tensors = reading.points | (attention._asdict() if attention else {})
        mass = trace.mass if trace else mass
        self.readouts.append(Readout(site, round, reading.context.tokens, tensors, mass, trace))
        if path := reading.path_attention:
            self.readouts.append(Readout("path", round, reading.context.tokens, path._asdict()))
        return logprobs.softmax(0).numpy()


class Texts(Protocol):
    """A task's games as one tokenizer's tokens. Span 0 is the opening, and span t is round t."""

    n_spans: int
    press_tokens: tuple[int, ...]
    answer_tokens: tuple[int, ...]

    def questions(self, history: Any, game: int, *, presses: bool = True) -> Iterator[Question]:
        """Of the game with that index: each answer that it is `asked` for, and each press."""

    def last_question(self, history: Any, game: int) -> Question: ...

    def longest_games(self) -> Iterator[Places]:
        """No query has more tokens than the longest of these."""

    def variants(self) -> list[list[Places]]:
        """For each button, if there are any: short games that differ only in what was observed."""

    def digest(self) -> str:
        """A hash of a sample game's tokens, which changes with the tokenizer or its template."""


class Seat(ABC):
    """It reads resid_post, any other `hooks`, and `attention`. With `forks`, it is asked for its
    answer after every round. Without `mass`, it may spare itself the rest of the vocabulary."""

    def __init__(
        self,
        engine: Engine,
        task: Task,
        *,
        chat: bool | None,
        forks: bool,
        hooks: Sequence[str] = (),
        attention: bool = True,
        edits: Edits | None = None,
        batch_size: int | None = None,
        mass: bool = True,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError("batch_size must be at least 1.")
        self.engine, self.task, self.forks = engine, task, forks
        self._hooks, self._batch_size, self._mass = hooks, batch_size, mass
        self.dialogue = Dialogue(engine.tokenizer, chat=chat)
        self.transcripts = self._transcribe(edits)
        self._n_spans = self.transcripts.n_spans if attention and engine.attention_layers else 0
        self.longest_game = max((x.tokens for x in self.transcripts.longest_games()), key=len)
        self.longest = len(self.longest_game)
        engine.network.check_length(
            self.longest,
            f"With this prompt, a game of {task.game.max_rounds} rounds",
            "Use a shorter prompt or fewer rounds.",
        )

    @abstractmethod
    def play(self, dealt: Any) -> Iterator[Sequence[Recording]]:
        """After each step, yield the games that it finished. They give their place to new ones."""

    @abstractmethod
    def shown(self, dealt: Any, index: int) -> Recording:
        """One game of a replay, with no answer yet."""

    @abstractmethod
    def record(self, played: Any, question: Question, readings: Sequence[Reading]) -> None:
        """Give a game that was `shown` the answer that these readings hold, one for each fork."""

    @abstractmethod
    def logits(self, readings: Sequence[Reading]) -> np.ndarray:
        """Of a question, from the reading of each of its forks."""

    @abstractmethod
    def rewrite(self, history: Any, index: int, question: Question, logits: np.ndarray) -> None:
        """Replace the probabilities that a finished game has for a question."""

    @abstractmethod
    def contrasts(self) -> Contrasts:
        """Similar texts on which a precision is tried. No seed changes them, so that all seeds of a
        study get the same precision."""

    @abstractmethod
    def _transcribe(self, edits: Edits | None) -> Texts: ...

    @cached_property
    def readout(self) -> np.ndarray:
        """(fork, scored token, answer): an answer's logits are linear in the log-probabilities."""
        task, count = self.task, len(self.transcripts.answer_tokens)
        if not isinstance(task, LogTask):
            return np.eye(count)[None]
        units = np.eye((forks := len(task.page.cues)) * count).reshape(-1, forks, count)
        return np.array(list(map(task.logits, units))).reshape(forks, count, -1)

    def token_weights(self, directions: np.ndarray) -> np.ndarray:
        """(..., answer) weights of an answer's logits -> (..., fork, scored token)."""
        return np.einsum("fta,...a->...ft", self.readout, directions)

    @property
    def aligned(self) -> bool:
        """Whether a flip leaves the number of tokens as it is."""
        return all(len({len(x.tokens) for x in own}) == 1 for own in self.transcripts.variants())

    @property
    def held(self) -> int:
        """The most tokens that one game has in the tree."""
        return self.longest

    def games_at_once(self, *, patching: bool = False) -> int:
        room = self.engine.live_tokens(self._n_spans, patching=patching)
        return self._batch_size or max(1, room // self.held)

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

    def read(
        self, reader: Reader, questions: Sequence[Question], edits: Edits | None = None
    ) -> list[list[Reading]]:
        """By question and fork, with probabilities among the scored tokens."""
        forks = (fork for one in questions for fork in one.forks)
        readings = iter(reader.read([fork.query(edits, relative=True) for fork in forks]))
        return [[next(readings) for _ in one.forks] for one in questions]

    def bytes_per_game(self, sites: Sequence[str]) -> tuple[float, float]:
        """The size of an average game's activations at those sites, and of its attention."""
        readouts = self.task.average_readouts(forks=self.forks)
        activations = sum(readouts[site] for site in sites) * self.engine.reading_bytes(self._hooks)
        attention = (sum(readouts.values()) + 2) * self.engine.attention_bytes(self._n_spans)
        return activations, attention

    def reader(self, games: int = 0) -> Reader:
        """A new reader, with room set aside for that many games."""
        return self.engine.reader(
            longest=self.longest,
            n_spans=self._n_spans,
            reserve=games * self.held,
            hooks=self._hooks,
            frozen=True,
        )
