"""An agent's games as training data, for a tokenizer in which all rounds are equally long.

A game is one sequence: its opening, all its rounds, and then each question once for each round.
A mask and positions make each question a fork, which goes on from the end of its round.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beliefprobe.experiments.logs import LogTexts
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import RED
from beliefprobe.tasks.buttons.simulation import Policy, play_out
from beliefprobe.tasks.protocol import LogTask

_DEALT = 100  # batches at once


class Batch(NamedTuple):
    tokens: Tensor  # (game, pos)
    logits: Tensor  # (game, reply, option): the agent's, centred; any presses, then every answer


class Lessons(ABC):
    """A game's length is hidden, so the longest games hold all the shorter ones."""

    def __init__(
        self,
        ends: np.ndarray,
        questions: Sequence[np.ndarray],
        scored: Sequence[int],
        presses: Sequence[int] | np.ndarray = (),
    ) -> None:
        """`ends` are the lengths of the text after each round, and `presses` before each press."""
        self._scored, self.answers = list(scored), slice(len(presses), None)
        self._forks = np.tile(np.concatenate(questions), len(ends))
        starts, sizes = ends.repeat(len(questions)), np.tile(list(map(len, questions)), len(ends))
        trunk, stops = np.arange(ends[-1]), sizes.cumsum()
        positions = np.append(trunk, np.arange(stops[-1]) + (starts - stops + sizes).repeat(sizes))
        fork = np.append(0 * trunk, np.arange(1, len(sizes) + 1).repeat(sizes))
        branched = np.append(trunk, starts.repeat(sizes))
        own = (fork == fork[:, None]) & (positions <= positions[:, None])
        shared = (fork == 0) & (positions < branched[:, None])
        replies = np.append(presses, np.where(sizes, ends[-1] + stops, starts)).astype(int)
        self._layout = {
            "position_ids": torch.tensor(positions)[None],
            "attention_mask": torch.tensor(own | shared)[None, None],
            "logits_to_keep": torch.tensor(replies - 1),
        }

    @abstractmethod
    def _taught(self, games: range, seed: int) -> tuple[Any, np.ndarray]:
        """New games, and the agent's logits in them."""

    @abstractmethod
    def _trunks(self, history: Any) -> Iterator[np.ndarray]:
        """Each game's tokens, without its forks."""

    def batches(self, count: int, size: int, *, seed: int) -> Iterator[Batch]:
        for start in range(0, count, _DEALT):
            history, raw = self._taught(
                range(start * size, min(start + _DEALT, count) * size), seed
            )
            logits = torch.tensor(raw - raw.mean(-1, keepdims=True), dtype=torch.float32)
            yield from map(Batch, self.tokens(history).split(size), logits.split(size))

    def tokens(self, history: Any) -> Tensor:
        return torch.tensor(np.stack([np.append(x, self._forks) for x in self._trunks(history)]))

    def logprobs(self, model: Any, tokens: Tensor) -> Tensor:
        """(game, reply, option)."""
        logits = model(tokens, use_cache=False, **self._layout).logits
        return logits.log_softmax(-1)[..., self._scored]

    def errors(self, model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """(reply,): the logits' squared error over their variance, and the options' log mass.

        Cross-entropy would ignore all but the sign of a large logit. And under a negative leak,
        errors that were not relative would leave the early rounds unlearnt.
        """
        logprobs = self.logprobs(model, batch.tokens)
        errors = logprobs - logprobs.mean(-1, keepdim=True) - batch.logits
        variance = self._variance(batch.logits)
        variance = variance.clamp(min=1e-4 * float(variance.max()) or 1)
        return errors.square().mean((0, 2)) / variance, logprobs.logsumexp(-1).mean(0)

    def loss(self, model: Any, batch: Batch) -> Tensor:
        errors, mass = self.errors(model, batch)
        return (errors - mass).mean()

    def _variance(self, logits: Tensor) -> Tensor:
        return logits.square().mean((0, 2))


class PlayLessons(Lessons):
    def __init__(self, agent: Policy, game: Game, transcripts: Transcripts) -> None:
        self._agent, self._game = agent, game.model_copy(update={"min_rounds": game.max_rounds})
        self._transcripts, self._pieces = transcripts, cache(self._tokenise)
        everything, rounds = (True,) * game.buttons, np.arange(game.max_rounds)
        self._rules, first, question = self._pieces(*everything, 0, RED)
        opening = len(transcripts.decision([], np.array(everything))[0].tokens)
        ends, presses = len(self._rules) + len(first) * (rounds + 1), opening + len(first) * rounds
        super().__init__(ends, [question], transcripts.press_tokens, presses)

    def _taught(self, games: range, seed: int) -> tuple[History, np.ndarray]:
        history = play_out(self._agent, self._game, deal(self._game, games, seed=seed), forks=True)
        probabilities = np.hstack([history.sample_probs, history.answer_probs])
        return history, np.log(probabilities.clip(min=np.finfo(float).tiny))

    def _trunks(self, history: History) -> Iterator[np.ndarray]:
        for game in np.dstack([history.available, history.choices, history.outcomes]).tolist():
            yield np.concatenate([self._rules, *(self._pieces(*x)[1] for x in game)])

    def _tokenise(self, *facts: int) -> list[np.ndarray]:
        """The rules, one round and the question, as play gives them to a model."""
        *available, button, outcome = facts
        played = self._transcripts.round(1, np.array(available), button, outcome)
        tokens, spans = self._transcripts.answer([played])[0].text()
        return np.split(tokens, np.flatnonzero(np.diff(spans)) + 1)


class LogLessons(Lessons):
    """The `teacher` gives the answer's logits for some games, (game, round, answer)."""

    def __init__(
        self, teacher: Callable[[Any], np.ndarray], task: LogTask, texts: LogTexts
    ) -> None:
        longest = task.game.model_copy(update={"min_rounds": task.game.max_rounds})
        self._task: Any = replace(task, game=longest)  # type: ignore[type-var]
        self._teacher, self._texts = teacher, texts
        ends = texts.whole(self._task.deal([0], seed=0), 0).feedback[:, 1]
        super().__init__(ends, texts.cues, texts.answer_tokens)

    def _taught(self, games: range, seed: int) -> tuple[Any, np.ndarray]:
        history = self._task.deal(games, seed=seed)
        logits = self._teacher(history)
        if len(self._texts.cues) > 1:  # Each is the log-odds of the first answer on its fork.
            logits = np.stack([logits, 0 * logits], -1)
        return history, logits.reshape(len(logits), -1, len(self._scored))

    def _trunks(self, history: Any) -> Iterator[np.ndarray]:
        lines = self._texts.lines
        for first, *rest in self._task.lines(history).tolist():
            yield np.concatenate([self._texts.head(first)[0], *(lines[i] for i in rest)])

    def _variance(self, logits: Tensor) -> Tensor:
        """A prediction's mean is not 0, and is no part of what there is to learn."""
        by_round = logits.var(0).unflatten(0, (-1, len(self._texts.cues))).mean((1, 2))
        return by_round.repeat_interleave(len(self._texts.cues))
