"""Forward-backward for a hidden state with two values: 0 follows the bias, and 1 the evidence.

Runs lie end to end, with no padding. A run's first trial does not depend on the state before it,
which cuts the chain there. Each pass is one call to LAPACK, so one long run is as fast as many.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtbsv
from scipy.linalg.lapack import dgttrf

# All in log-odds. At this inertia a state lasts 20,000 trials, and half of the digits remain.
MAX_INERTIA = 20.0
_MAX_ODDS, _MAX_LOG_RATIO = 30.0, 100.0  # Beyond these nothing changes, but something overflows.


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

    @property
    def parts(self) -> tuple[slice, slice]:
        """The trunk and the leaves, among the trials."""
        return slice(len(self.trunk)), slice(len(self.trunk), None)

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
    trial), the log-odds of state 1. Its rows are equal at a run's first trial, and elsewhere differ
    by at most MAX_INERTIA.

    With g = exp(odds), and L the likelihood ratio of the states for a trial's response,

        λ[t] = L[t] · μ[t + 1]                        for that trial and all that follows it
        μ[t] = (1 + g₁λ) / (1 + g₀λ) · (1 + g₀) / (1 + g₁)        the same, by the state before

    A leaf has λ = L, and its μ is one more factor in its parent's L.
    """
    trunk, leaves = chain.parts
    base = np.maximum(emissions[0], emissions[1] - _MAX_LOG_RATIO)
    ratio = np.exp(np.maximum(emissions[1] - base, -_MAX_LOG_RATIO))
    g = np.exp(np.maximum(np.minimum(odds, _MAX_ODDS), -_MAX_ODDS))
    totals = 1 + g
    inertia, balance = g[1] / g[0], totals[0] / totals[1]

    x = g * ratio  # In the end, gλ.
    x[0, chain.parents] *= balance[leaves] * (1 + x[1, leaves]) / (1 + x[0, leaves])
    x[0, trunk] = _backward(x[0, trunk], inertia[trunk], balance[trunk])
    np.multiply(x[0], inertia, out=x[1])
    sums = 1 + x
    observed = np.divide(x, sums, out=x)

    pull, before = observed[1] - observed[0], np.empty_like(g)
    along = _forward(observed[0, trunk], pull[trunk])
    np.concatenate([[0.5], along[:-1], along[chain.parents]], out=before[1])
    np.subtract(1, before[1], out=before[0])
    log_likelihood = base + np.log(sums[0] / totals[0])
    return Smoothed(log_likelihood, observed[0] + pull * before[1], before, g / totals, observed)


def _backward(own: np.ndarray, inertia: np.ndarray, balance: np.ndarray) -> np.ndarray:
    """g₀λ, from g₀L. With s = 1 + g₀λ and r = g₁/g₀, the recursion is a continued fraction:

        s[t − 1] = 1 + c·r[t] − c·(r[t] − 1) / s[t],    c = g₀L[t − 1] · balance[t]

    Its terms are the pivots of a tridiagonal matrix. They are at least 1, so with ½ under the
    diagonal LAPACK exchanges no rows. Two idle rows make up the three that scipy asks for.
    """
    diagonal, above = np.ones(len(own) + 2), np.zeros(len(own) + 1)
    c, r = own[-2::-1] * balance[:0:-1], inertia[:0:-1]
    diagonal[2] += own[-1]
    diagonal[3:] += c * r
    above[2:] = 2 * c * (r - 1)
    return dgttrf(np.full(len(above), 0.5), diagonal, above, True, True, True)[1][:1:-1] - 1


def _forward(offset: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """y[t] = offset[t] + slope[t] · y[t − 1], which is a bidiagonal system."""
    bands = np.empty((2, len(offset)), order="F")
    np.negative(slope[1:], out=bands[1, :-1])
    return dtbsv(1, bands, offset, lower=1, diag=1)
