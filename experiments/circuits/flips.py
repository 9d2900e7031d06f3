"""Pairs of games as pairs of texts, with the one number by which a patch of them is judged."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from beliefprobe.experiments import expectations
from beliefprobe.experiments.interventions import nudge
from beliefprobe.experiments.patching import aligned_forks
from beliefprobe.experiments.places import Places, Question
from beliefprobe.experiments.seat import Seat
from beliefprobe.fitting.protocol import HEADLINE, Belief
from beliefprobe.hooks.circuits.interchange import Interchange, Pair
from beliefprobe.hooks.circuits.parts import Part, parts_of
from beliefprobe.tasks.episodes import Pairs

# From a label and a number of steps, to a function that counts the steps that are done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
_NOISY = 5  # pairs


def silently(_label: str, _total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


def text_pair(real: Sequence[Places], other: Sequence[Places]) -> Pair:
    return Pair([x.tokens for x in real], [x.tokens for x in other], real[0].letters)


class Batch(NamedTuple):
    interchange: Interchange
    pairs: slice  # of all
    weights: np.ndarray  # (text, candidate)

    def effect(self, logprobs: Tensor) -> np.ndarray:
        """(pair,): how far these log-probabilities lie from the real games' toward the flips'."""
        change = (logprobs - self.interchange.real.logprobs).cpu().numpy()
        return np.bincount(self.interchange.askers, np.vecdot(change, self.weights))

    def patched(self, chosen: np.ndarray) -> np.ndarray:
        """(pair,): the effect of giving those parts the output that they have after the flip."""
        return self.effect(self.interchange.patched(chosen))

    @property
    def whole(self) -> np.ndarray:
        """(pair,): the effect of the flip itself."""
        return self.effect(self.interchange.other.logprobs)


@dataclass(frozen=True)
class Flips:
    """An *effect* is the change in the answer's logits along the direction that the belief
    predicts. It is `patch`'s observed change, with the sign that makes the prediction positive."""

    player: Seat
    belief: Belief
    pairs: Pairs
    progress: Progress = silently
    batch_size: int | None = None

    def __len__(self) -> int:
        return len(self.pairs.rounds)

    @cached_property
    def parts(self) -> list[Part]:
        return parts_of(self.player.engine.anatomy)

    @cached_property
    def forks(self) -> list[tuple[Sequence[Places], Sequence[Places]]]:
        """By pair: the texts of the real game's question, and of the counterfactual's."""
        return [aligned_forks(self.player, self.pairs, i) for i in range(len(self))]

    @cached_property
    def directions(self) -> np.ndarray:
        """(pair, answer)."""
        change = expectations.expected_change(self.belief, self.pairs, HEADLINE, None)
        along, predicted = expectations.predictions(self.player.task, self.pairs, change)
        return along * np.copysign(1, predicted)[:, None]

    @cached_property
    def weights(self) -> np.ndarray:
        """(pair, fork, candidate): the directions, as weights of log-probabilities."""
        return self.player.token_weights(self.directions)

    def each(self, label: str, measure: Callable[[Batch], np.ndarray]) -> np.ndarray:
        """(pair, ...): a measure of every batch. Only one is in memory at a time."""
        texts, found, done = (text_pair(*x) for x in self.forks), [], 0
        with self.progress(label, len(self)) as advance:
            for batch in self.player.engine.interchanges(texts, self.batch_size):
                own = slice(done, done := done + len(batch.pairs))
                found.append(measure(Batch(batch, own, np.concatenate(self.weights[own]))))
                advance(len(batch.pairs))
                del batch
        return np.concatenate(found)

    def noise(self) -> float:
        """The size of an effect that rounding alone gives one pair."""
        player, some = self.player, self.forks[:_NOISY]
        questions, reader = [Question("", 0, real) for real, _ in some], player.reader()
        clean, shaken = (
            np.array([player.logits(x) for x in player.read(reader, questions, edits)])
            for edits in (None, nudge(player.engine.network.dtype))
        )
        return float(np.sqrt(np.mean(np.vecdot(shaken - clean, self.directions[:_NOISY]) ** 2)))
