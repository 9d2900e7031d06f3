"""Three accounts of how an agent uses its bias and the evidence, over any kind of response.

    wm    weighted mean: every response blends the two, giving the evidence w = σ(b·u)
    pm    probabilistic mixture: a response follows the evidence with probability w, else the bias
    hmm   hidden Markov model: the same, with w = σ(v_j + b·u) after a trial in state j

u holds a trial's inputs. After "Time-dependent strategy dynamics in a perceptual decision-making
task". With two states, its softmax over V_jk + W_k·u is that logistic function.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.special import expit, log_expit

from beliefprobe.fitting.switching.chain import MAX_INERTIA, Chain, Smoothed, smooth

Pullback = Callable[[np.ndarray], Any]  # from a weight for each value to the weighted gradient
_SIDES = np.array([-0.5, 0.5])
_ODDS, _INERTIA = [-np.inf, -2, 2, np.inf], [-MAX_INERTIA, -1, 5, MAX_INERTIA]  # See `ranges`.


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
    """Its parameters are the intercept, any inertias, b, then the emission's."""

    blending: ClassVar[bool] = False

    def __init__(self, trials: Trials, inertias: Sequence[str] = ()) -> None:
        self.trials, self._inertias = trials, inertias
        self._b = slice(1 + len(inertias), 1 + len(inertias) + len(trials.design))
        self.own = slice(self._b.stop, None)
        odds = np.transpose([_ODDS] + [_INERTIA] * len(inertias) + [_ODDS] * len(trials.design))
        self.ranges = np.hstack([odds, trials.emission.ranges(blending=self.blending)])
        self.free_parameters = self.ranges.shape[1] - trials.emission.redundant()

    @abstractmethod
    def score(self, x: np.ndarray, weights: np.ndarray) -> Scored:
        """`weights` is (trial,), and the same throughout a run."""

    def parameters(self, x: np.ndarray) -> dict[str, Any]:
        """By name, for inputs in their own units."""
        inputs = self.trials.varying
        b = x[self._b] / [u.std() for u in inputs.values()]
        intercept = float(x[0] - b @ [u.mean() for u in inputs.values()])
        names = ["intercept", *self._inertias, *(f"b_{name}" for name in inputs)]
        odds = dict(
            zip(names, [intercept, *x[1 : self._b.start].tolist(), *b.tolist()], strict=True)
        )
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
    """The two v_j are the intercept ∓ half of the inertia.

    Leaves have an inertia of their own. A shared one would bend the trunk's dwell times to them.
    """

    def __init__(self, trials: Trials, order: np.ndarray | None = None) -> None:
        """With an `order`, that is how the trials are laid along the chain."""
        self._parts = trials.chain.parts if len(trials.chain.parents) else trials.chain.parts[:1]
        super().__init__(trials, ["inertia", "answer_inertia"][: len(self._parts)])
        self._order = np.s_[:] if order is None else order
        self._back = np.s_[:] if order is None else order.argsort()
        self._design = trials.design[:, self._order]

    def like(self, mixture: np.ndarray) -> np.ndarray:
        """Its parameters for those of a mixture."""
        return np.insert(mixture, 1, np.zeros(len(self._parts)))

    def score(self, x: np.ndarray, weights: np.ndarray) -> Scored:
        found, pull, by_start = self._smooth(x)
        by_odds, starts = found.by_odds * weights, self.trials.chain.starts
        by_odds[:, starts] = by_odds[:, starts].sum(0) * by_start
        by_both, by_inertia = by_odds[0] + by_odds[1], _SIDES @ by_odds
        by_state = np.array([1 - found.evidence, found.evidence]) * weights
        by_intercepts = [by_both.sum(), *(by_inertia[part].sum() for part in self._parts)]
        gradient = [by_intercepts, self._design @ by_both, pull(by_state[:, self._back])]
        return Scored(found.log_likelihood, np.concatenate(gradient))

    def smooth(self, x: np.ndarray) -> Smoothed:
        return self._smooth(x)[0]

    def _smooth(self, x: np.ndarray) -> tuple[Smoothed, Pullback, np.ndarray | int]:
        """The last is (2, run): the gradient of a first state's log-odds by those of its moves."""
        emissions, pull = self.trials.emission.states(x[self.own])
        driven, odds = x[self._b] @ self._design, np.empty_like(emissions)
        for part, inertia in zip(self._parts, x[1:], strict=False):
            np.add(driven[part], (x[0] + _SIDES * inertia)[:, None], out=odds[:, part])
        starts = self.trials.chain.starts
        if self.trials.even_start:
            odds[:, starts] = by_start = 0
        else:
            enter, stay = odds[:, starts]
            odds[:, starts], by_start = log_expit(enter) - log_expit(-stay), expit([-enter, stay])
        return smooth(self.trials.chain, emissions[:, self._order], odds), pull, by_start
