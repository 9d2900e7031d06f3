"""Forward-backward for a hidden state with two values: 0 follows the bias, and 1 the evidence.

Runs lie end to end, with no padding. A run's first trial does not depend on the state before it,
which cuts the chain there. Neither pass loops over trials, so one long run is as fast as many.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtbsv

_LIMIT = 25.0  # on log-odds. No move is then impossible, so no product of moves underflows.


@dataclass(frozen=True)
class Chain:
    """Trials in their order: the trunk, run after run, and then the leaves.

    A leaf follows a trial of the trunk, but nothing follows it. An answer on a fork is one.
    """

    trunk: np.ndarray  # (trunk,): each trial's run, ascending from 0
    parents: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # (leaf,), ascending

    @cached_property
    def run(self) -> np.ndarray:
        """(trial,)."""
        return np.append(self.trunk, self.trunk[self.parents])

    @property
    def runs(self) -> int:
        return int(self.trunk[-1]) + 1

    @cached_property
    def starts(self) -> np.ndarray:
        """(run,): the first trials."""
        return np.flatnonzero(np.diff(self.trunk, prepend=-1))

    def by_run(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.run, values, minlength=self.runs)

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """(trial,): a random order within each run, in which leaves stay leaves."""
        leaf = np.arange(len(self.run)) >= len(self.trunk)
        return np.lexsort([rng.random(len(leaf)), self.run, leaf])


class Smoothed(NamedTuple):
    """All are given the whole run. The first axis of a pair is the state before the trial."""

    log_likelihood: np.ndarray  # (trial,): terms that add up to each run's
    evidence: np.ndarray  # (trial,): the posterior of state 1
    before: np.ndarray  # (2, trial): the posterior of the state before
    expected: np.ndarray  # (2, trial): the prior probability of moving to state 1
    observed: np.ndarray  # (2, trial): its posterior probability

    @property
    def by_odds(self) -> np.ndarray:
        """(2, trial): the log-likelihood's gradient by `odds`, from Fisher's identity."""
        return self.before * (self.observed - self.expected)


def smooth(chain: Chain, emissions: np.ndarray, odds: np.ndarray) -> Smoothed:
    """`emissions` is (state, trial), the log-likelihood of each response. `odds` is (state before,
    trial), the log-odds of state 1; at a run's first trial its two rows must be equal.

    A trial's message is the likelihood of it and of all that follows it, by the state before.
    """
    trunk, top = len(chain.trunk), emissions.max(0)
    own, ratio = np.exp(emissions - top), np.exp(odds.clip(-_LIMIT, _LIMIT))
    moves = np.empty((2, *odds.shape))  # (from, to, trial)
    np.reciprocal(1 + ratio, out=moves[:, 0])
    np.multiply(moves[:, 0], ratio, out=moves[:, 1])

    leaves = np.einsum("jkt,kt->jt", moves[..., trunk:], own[:, trunk:])
    own[:, chain.parents] *= leaves / leaves.mean(0)
    later = _messages(moves[..., :trunk] * own[:, :trunk])[:, 1:]
    own[:, :trunk] *= later / later.mean(0)
    messages = np.einsum("jkt,kt->jt", moves, own)
    observed = moves[:, 1] * own[1] / messages

    # evidence[t] = observed[0, t] + (observed[1, t] − observed[0, t]) · evidence[t − 1]
    pull = observed[1] - observed[0]
    bands = np.zeros((2, trunk), order="F")
    bands[1, :-1] = -pull[1:trunk]
    along = dtbsv(1, bands, observed[0, :trunk], lower=1, diag=1)
    before = np.empty_like(odds)
    before[1] = np.concatenate([[0.5], along[:-1], along[chain.parents]])
    before[0] = 1 - before[1]
    evidence = observed[0] + pull * before[1]
    return Smoothed(np.log(messages.mean(0)) + top, evidence, before, moves[:, 1], observed)


def _messages(steps: np.ndarray) -> np.ndarray:
    """steps[t] @ steps[t + 1] @ … @ (1, 1) for each t, up to a factor. (2, 2, n) -> (2, n + 1).

    The products of neighbours make a problem of half the size, whose answer gives every other one.
    """
    count = steps.shape[-1]
    messages, odd = np.ones((2, count + 1)), count % 2
    if count > 1:
        pairs = np.einsum("ijt,jkt->ikt", steps[..., odd::2], steps[..., odd + 1 :: 2])
        pairs /= pairs.sum((0, 1))
        messages[:, odd::2] = _messages(pairs)
    between = np.s_[..., 1 - odd :: 2]
    np.einsum("jkt,kt->jt", steps[between], messages[:, 2 - odd :: 2], out=messages[between])
    return messages
