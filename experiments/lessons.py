"""An agent's transcripts as training data, for a tokenizer in which all rounds are equally long.

A game is one sequence: the rules, all its rounds, and then the final question once for each round.
A mask and positions make each question a fork, which goes on from the end of its round.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import RED
from beliefprobe.tasks.buttons.simulation import Policy, play_out

_DEALT = 100  # batches at once


class Batch(NamedTuple):
    tokens: Tensor  # (game, pos)
    logits: Tensor  # (game, reply, button): the agent's, centred; every press, then every answer


class Lessons:
    def __init__(self, agent: Policy, game: Game, transcripts: Transcripts) -> None:
        # N is hidden, so the longest games hold all the shorter ones.
        self._agent, self._game = agent, game.model_copy(update={"min_rounds": game.max_rounds})
        self._transcripts, self._pieces = transcripts, cache(self._tokenise)
        everything, rounds = (True,) * game.buttons, np.arange(1, game.max_rounds + 1)
        self._rules, first, self._question = self._pieces(*everything, 0, RED)

        ends, asking = len(self._rules) + len(first) * rounds, np.arange(len(self._question))
        trunk = np.arange(ends[-1])
        positions = np.append(trunk, ends[:, None] + asking)
        fork = np.append(0 * trunk, rounds.repeat(len(asking)))
        branched = np.append(trunk, ends.repeat(len(asking)))
        own = (fork == fork[:, None]) & (positions <= positions[:, None])
        shared = (fork == 0) & (positions < branched[:, None])
        opening = len(transcripts.decision([], np.array(everything))[0].tokens)
        replies = np.append(opening + len(first) * (rounds - 1), ends[-1] + len(asking) * rounds)
        self._layout = {
            "position_ids": torch.tensor(positions)[None],
            "attention_mask": torch.tensor(own | shared)[None, None],
            "logits_to_keep": torch.tensor(replies - 1),
        }

    def batches(self, count: int, size: int, *, seed: int) -> Iterator[Batch]:
        for start in range(0, count, _DEALT):
            games = range(start * size, min(start + _DEALT, count) * size)
            dealt = deal(self._game, games, seed=seed)
            history = play_out(self._agent, self._game, dealt, forks=True)
            tokens, logits = self.tokens(history), _logits(history)
            yield from map(Batch, tokens.split(size), logits.split(size))

    def tokens(self, history: History) -> Tensor:
        facts = np.dstack([history.available, history.choices, history.outcomes]).tolist()
        questions = [self._question] * self._game.max_rounds
        games = ([self._rules, *(self._pieces(*x)[1] for x in game), *questions] for game in facts)
        return torch.tensor(np.stack(list(map(np.concatenate, games))))

    def logprobs(self, model: Any, tokens: Tensor) -> Tensor:
        """(game, reply, button)."""
        logits = model(tokens, use_cache=False, **self._layout).logits
        return logits.log_softmax(-1)[..., self._transcripts.press_tokens]

    def errors(self, model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        """(reply,): the logits' squared error over their variance, and the buttons' log mass.

        Cross-entropy would ignore all but the sign of a large logit. And under a negative leak,
        errors that were not relative would leave the early rounds unlearnt.
        """
        logprobs = self.logprobs(model, batch.tokens)
        errors = logprobs - logprobs.mean(-1, keepdim=True) - batch.logits
        variance = batch.logits.square().mean((0, 2))
        variance = variance.clamp(min=1e-4 * float(variance.max()) or 1)
        return errors.square().mean((0, 2)) / variance, logprobs.logsumexp(-1).mean(0)

    def loss(self, model: Any, batch: Batch) -> Tensor:
        errors, mass = self.errors(model, batch)
        return (errors - mass).mean()

    def _tokenise(self, *facts: int) -> list[np.ndarray]:
        """The rules, one round and the question, as play gives them to a model."""
        *available, button, outcome = facts
        played = self._transcripts.round(1, np.array(available), button, outcome)
        tokens, spans = self._transcripts.answer([played])[0].text()
        return np.split(tokens, np.flatnonzero(np.diff(spans)) + 1)


def _logits(history: History) -> Tensor:
    probabilities = np.hstack([history.sample_probs, history.answer_probs])
    logits = np.log(probabilities.clip(min=np.finfo(float).tiny))
    return torch.tensor(logits - logits.mean(-1, keepdims=True), dtype=torch.float32)
