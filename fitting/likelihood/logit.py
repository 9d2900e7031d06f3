"""The one likelihood behind every fit: a softmax over buttons, driven by leaky traces.

    logit[button] = bias[button] + Σ_j weight_j · feature_j[button]
    trace[t]      = Σ_{s ≤ t} (1 − leak)^(t − s) · values[s]

A feature is a term's values, or their trace. Each phase has weights of its own, and terms that
name the same leak share it. A trace is divided by its typical size at that leak, so that a penalty
on its weight favours no leak.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import cycle
from operator import add
from typing import Any, Self

import numpy as np

from beliefprobe.fitting.likelihood.choices import Choices, Phase
from beliefprobe.fitting.likelihood.design import Design, Trace
from beliefprobe.fitting.likelihood.models import Model, Term
from beliefprobe.fitting.likelihood.newton import Optimum, Quadratic, minimise

PENALTY = 1e-3  # nats for each squared weight, against the summed log-likelihood
_START_LEAKS = (-0.8, -0.4, -0.15, 0.1, 0.4, 0.8)
_NUDGE = 1e-6  # for each game's gradient
_TIGHT = 1e-6  # nats
_RUNAWAY = 0.3  # see `unbounded`
_BLOCK = 1500  # games at a time, whose rows stay in the processor's cache


class Logit:
    """Parameters, in order: the leaks; then by phase, biases and weights.

    `counts` always says how often each game counts: 0 holds it out, and 2 draws it twice.
    """

    def __init__(self, phases: Sequence[Phase], terms: Sequence[Term]) -> None:
        used = [term for term in terms if any(phase.name in term.phases for phase in phases)]
        self.phases, self._designs = phases, []
        self.leaks = list(dict.fromkeys(term.leak for term in used if term.leak))
        states = np.concatenate([phase.state for phase in phases])
        self._rounds = int(states.max())
        for first in range(0, max(phase.game.max(initial=0) for phase in phases) + 1, _BLOCK):
            block = [replace(term, values=term.values[first : first + _BLOCK]) for term in used]
            traces = [Trace(x, self.leaks.index(x.leak), states) for x in block if x.leak]
            self.size = len(self.leaks)
            for phase in phases:
                rows = phase.of_games(first, first + _BLOCK)
                self._designs.append(Design(rows, block, traces, first, start=self.size))
                self.size += len(self._designs[-1].own)

    @classmethod
    def of(cls, choices: Choices, model: Model) -> Self:
        """That model, of both phases."""
        return cls(choices.phases, model(choices.seen))

    @property
    def free_parameters(self) -> int:
        """Only differences between the buttons' biases matter."""
        return self.size - len(self.phases)

    def parameters(self, x: np.ndarray) -> dict[str, Any]:
        """Leaks, ω and weights by name, each in its own units."""
        named: dict[str, Any] = dict(zip(self.leaks, x.tolist(), strict=False))
        for design in self._designs[: len(self.phases)]:
            named |= design.parameters(x)
        return named

    def unbounded(self, best: np.ndarray, counts: np.ndarray) -> list[str]:
        """The weights that no choice goes against, and that only the penalty keeps finite.

        Without it, Newton's next step would move such a weight by about 1, and others by about 0.
        """
        held = len(self.leaks)
        hessian = self.objective(best, counts, moving=False)[2][held:, held:]
        step = np.linalg.solve(hessian, 2 * PENALTY * best[held:]) * np.sign(best[held:])
        places = (x for design in self._designs[: len(self.phases)] for x in design.weights.items())
        return [name for name, at in places if step[at - held] > _RUNAWAY]

    def losses(self, x: np.ndarray) -> list[np.ndarray]:
        """For each phase, the cross-entropy of each row."""
        losses = [design.loss(x)[0] for design in self._designs]
        return [np.concatenate(losses[i :: len(self.phases)]) for i in range(len(self.phases))]

    def fit(self, counts: np.ndarray, *, leaks: Sequence[float] = ()) -> np.ndarray:
        """The best parameters. The first leaks start at `leaks`, and the rest are searched for."""
        return self.fit_each(counts[None], np.array([leaks], dtype=float))[0]

    def fit_each(self, counts: np.ndarray, leaks: np.ndarray) -> np.ndarray:
        """A `fit` for each row of counts and leaks. (fit, parameter).

        A leak is tried at several values, as the likelihood can have more than one optimum in it.
        """
        known, fits = leaks.shape[1], np.arange(len(counts))
        best = np.pad(leaks, [(0, 0), (0, self.size - known)])
        if known == len(self.leaks):
            best = self.settle(best, counts)[0]
        for leak in range(known, len(self.leaks)):
            starts = np.tile(best, (len(_START_LEAKS), 1))
            starts[:, leak] = np.repeat(_START_LEAKS, len(fits))
            tried, losses = self.settle(starts, cycle(counts), tolerance=2)
            best = tried[losses.reshape(-1, len(fits)).argmin(0) * len(fits) + fits]
        return np.array([self.refine(x, own).x for x, own in zip(best, counts, strict=True)])

    def settle(
        self, starts: np.ndarray, counts: Iterable[np.ndarray], *, tolerance: float = 0.05
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best weights for the leaks of each start, and their losses.

        With its leaks held the problem is convex, so each search may begin where the last ended.
        """
        held, x, optima = len(self.leaks), starts[0], []
        for start, own in zip(starts, counts, strict=False):
            afresh = self._explodes(x) or self._explodes(start)
            x = np.append(start[:held], x[held:] * (not afresh))
            optima.append(self.refine(x, own, held=held, tolerance=tolerance))
            x = optima[-1].x
        return np.array([x for x, _ in optima]), np.array([loss for _, loss in optima])

    def refits(self, best: np.ndarray, draws: np.ndarray, *, held: int = 0) -> list[np.ndarray]:
        """The optimum near `best` for each of some counts that are 1 on average.

        The loss and gradient at `best` are sums over games, so the first step needs no evaluation.
        """

        def by_game(x: np.ndarray) -> np.ndarray:
            parts = zip(self.phases, self.losses(x), strict=True)
            return np.sum([np.bincount(x.game, loss, draws.shape[1]) for x, loss in parts], axis=0)

        losses, nudges = by_game(best), _NUDGE * np.eye(self.size)
        pulls = np.array([by_game(best + x) - by_game(best - x) for x in nudges]) / (2 * _NUDGE)
        loss, gradient, hessian = self.objective(best, np.ones(draws.shape[1]))
        return [
            self.refine(
                best,
                counts,
                held=held,
                tolerance=0.1,
                known=(loss + losses @ (counts - 1), gradient + pulls @ (counts - 1), hessian),
            ).x
            for counts in draws
        ]

    def refine(
        self,
        start: np.ndarray,
        counts: np.ndarray,
        *,
        held: int = 0,
        tolerance: float = _TIGHT,
        known: Quadratic | None = None,
    ) -> Optimum:
        """The nearest optimum, to `tolerance` nats. The first `held` leaks stay as they start."""
        high = np.where(np.arange(self.size) < len(self.leaks), 1, np.inf)
        low = -high
        low[:held] = high[:held] = start[:held]
        objective = partial(self.objective, counts=counts, moving=held < len(self.leaks))
        tolerance = min(tolerance, _TIGHT**2) if self._explodes(start) else tolerance
        return minimise(objective, start, (low, high), tolerance=tolerance, known=known)

    def objective(self, x: np.ndarray, counts: np.ndarray, *, moving: bool = True) -> Quadratic:
        """The penalised loss, its gradient and its Hessian; by the leaks only if `moving`."""
        penalty = PENALTY * (np.arange(self.size) >= len(self.leaks))
        parts = [design.derivatives(x, counts, moving=moving) for design in self._designs]
        parts.append((penalty @ x**2, 2 * penalty * x, np.diag(2 * penalty)))
        loss, gradient, hessian = (reduce(add, each) for each in zip(*parts, strict=True))
        return loss, gradient, hessian

    def _explodes(self, x: np.ndarray) -> bool:
        """In long games a negative leak lets a few rows dwarf the rest: no short cut is safe."""
        return bool(((1 - x[: len(self.leaks)]) ** self._rounds > 1e6).any())
