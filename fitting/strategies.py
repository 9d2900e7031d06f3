"""Three accounts of how an agent uses its bias and the evidence, over any kind of response.

    wm    weighted mean: every response blends the two, giving the evidence w = σ(b·u)
    pm    probabilistic mixture: a response follows the evidence with probability w, else the bias
    hmm   hidden Markov model: the same, with w = σ(v_j + b·u) after a trial in state j

u holds a trial's inputs. After "Time-dependent strategy dynamics in a perceptual decision-making
task". With two states, its softmax over V_jk + W_k·u is that logistic function.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.special import expit, log_expit

from beliefprobe.fitting.chain import Chain, Smoothed, smooth

Pullback = Callable[[np.ndarray], Any]  # from a weight for each value to the weighted gradient


class Emission(Protocol):
    """The likelihood of each response. A missing one has a log-likelihood of 0."""

    def ranges(self, *, blending: bool) -> np.ndarray:
        """(4, parameter): the lower bound, the two ends between which to start, the upper bound."""

    def states(self, x: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """(state, trial): following the bias alone, and following the evidence."""

    def blend(self, x: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """(trial,), with the weight w on the evidence. The gradients are by x and by w."""

    def named(self, x: np.ndarray) -> dict[str, Any]:
        """The parameters in their own units."""

    def redundant(self) -> int:
        """How many parameters change nothing."""


@dataclass(frozen=True)
class Trials:
    chain: Chain
    emission: Emission
    inputs: dict[str, np.ndarray]  # u, each (trial,)
    responded: np.ndarray  # (trial,)
    even_start: bool  # whether a run starts at (½, ½), or at the chain's stationary odds

    @cached_property
    def varying(self) -> dict[str, np.ndarray]:
        return {name: u for name, u in self.inputs.items() if u.min() < u.max()}

    @cached_property
    def design(self) -> np.ndarray:
        """(input, trial), standardised, so that units change neither the starts nor the penalty."""
        rows = [(u - u.mean()) / u.std() for u in self.varying.values()]
        return np.reshape(rows, (len(rows), len(self.responded)))


class Scored(NamedTuple):
    log_likelihood: np.ndarray  # (trial,): terms that add up to each run's
    gradient: np.ndarray  # of their weighted sum


class Model(ABC):
    """Its parameters are the `intercepts`, then b, then the emission's."""

    blending: ClassVar[bool] = False
    intercepts: ClassVar[tuple[str, ...]] = ("intercept",)

    def __init__(self, trials: Trials) -> None:
        self.trials, first = trials, len(self.intercepts)
        self._b = slice(first, first + len(trials.design))
        self.own = slice(self._b.stop, None)
        odds = np.tile([[-np.inf], [-2.0], [2.0], [np.inf]], self._b.stop)
        self.ranges = np.hstack([odds, trials.emission.ranges(blending=self.blending)])
        self.free_parameters = self.ranges.shape[1] - trials.emission.redundant()

    @abstractmethod
    def score(self, x: np.ndarray, weights: np.ndarray) -> Scored:
        """`weights` is (trial,), and the same throughout a run."""

    def parameters(self, x: np.ndarray) -> dict[str, Any]:
        """By name, for inputs in their own units."""
        inputs = self.trials.varying
        b = x[self._b] / [u.std() for u in inputs.values()]
        intercepts = x[: self._b.start] - b @ [u.mean() for u in inputs.values()]
        names = [*self.intercepts, *(f"b_{name}" for name in inputs)]
        odds = dict(zip(names, [*intercepts.tolist(), *b.tolist()], strict=True))
        return odds | self.trials.emission.named(x[self.own])

    def _w(self, x: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp((-x[0] - x[self._b] @ self.trials.design).clip(-30, 30)))

    def _gradient(self, by_odds: np.ndarray, by_own: np.ndarray) -> np.ndarray:
        return np.concatenate([[by_odds.sum()], self.trials.design @ by_odds, by_own])


class WeightedMean(Model):
    blending = True

    def score(self, x: np.ndarray, weights: np.ndarray) -> Scored:
        values, pull = self.trials.emission.blend(x[self.own], w := self._w(x))
        by_own, by_w = pull(weights)
        return Scored(values, self._gradient(by_w * w * (1 - w), by_own))


class Mixture(Model):
    def score(self, x: np.ndarray, weights: np.ndarray) -> Scored:
        emissions, pull = self.trials.emission.states(x[self.own])
        w, top = self._w(x), emissions.max(0)
        joint = np.exp(emissions - top) * [1 - w, w]
        total = joint.sum(0)
        joint *= weights / total
        return Scored(np.log(total) + top, self._gradient(joint[1] - weights * w, pull(joint)))


class HiddenMarkov(Model):
    intercepts = ("after_bias", "after_evidence")

    def __init__(self, trials: Trials, order: np.ndarray | None = None) -> None:
        """With an `order`, that is how the trials are laid along the chain."""
        super().__init__(trials)
        self._order = np.s_[:] if order is None else order
        self._back = np.s_[:] if order is None else order.argsort()
        self._design = trials.design[:, self._order]

    def score(self, x: np.ndarray, weights: np.ndarray) -> Scored:
        found, pull = self._smooth(x)
        by_odds, starts = found.by_odds * weights, self.trials.chain.starts
        by_odds[:, starts] = by_odds[:, starts].sum(0) * self._start(x)[1]
        by_state = np.array([1 - found.evidence, found.evidence]) * weights
        gradient = [by_odds.sum(1), self._design @ by_odds.sum(0), pull(by_state[:, self._back])]
        return Scored(found.log_likelihood, np.concatenate(gradient))

    def smooth(self, x: np.ndarray) -> Smoothed:
        return self._smooth(x)[0]

    def _smooth(self, x: np.ndarray) -> tuple[Smoothed, Pullback]:
        emissions, pull = self.trials.emission.states(x[self.own])
        odds = x[:2, None] + x[self._b] @ self._design
        odds[:, self.trials.chain.starts] = self._start(x)[0]
        return smooth(self.trials.chain, emissions[:, self._order], odds), pull

    def _start(self, x: np.ndarray) -> tuple[Any, Any]:
        """(run,): the log-odds of its first state. (2, run): their gradient by those of a move."""
        if self.trials.even_start:
            return 0.0, 0.0
        enter, stay = x[:2, None] + x[self._b] @ self._design[:, self.trials.chain.starts]
        return log_expit(enter) - log_expit(-stay), expit([-enter, stay])
