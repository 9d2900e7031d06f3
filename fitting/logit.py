"""The one likelihood behind every fit: a softmax over buttons, driven by leaky traces.

    logit[button] = bias[button] + Σ_f w_f · fixed_f[button] + Σ_j gain_j · trace_j[button]
    trace_j[t]    = Σ_{s ≤ t} (1 − leak_j)^(t − s) · input_j[s]

Presses and answers have weights of their own and share the leaks. With Δh as the only input this
is the cognitive model; with the agent's own presses it is a rival that is blind to outcomes.

Two changes of variable make the search smooth and unbounded. The leak is sin(angle). A trace is
divided by its typical size at that leak, so that a penalty on its gain favours no leak.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from beliefprobe.tasks.cognition import retention
from beliefprobe.tasks.history import MISSING, History

PENALTY = 1e-3  # nats for each squared weight, against the summed log-likelihood
_START_LEAKS = (-0.8, -0.4, -0.15, 0.1, 0.4, 0.8)
_STEP = 1e-4  # for derivatives of the small (round, round) kernel


@dataclass(frozen=True)
class Phase:
    """The rows of one kind of choice. Buttons come first, as numpy reduces a short axis slowly."""

    game: np.ndarray  # (row,)
    state: np.ndarray  # (row,): the rounds seen before this choice
    target: np.ndarray  # (button, row): one-hot choices, or probabilities
    fixed: np.ndarray  # (feature, button, row): a bias for all buttons but the first, then others


def phases(history: History, *, soft: bool) -> tuple[Phase, Phase]:
    """Presses, which follow state t − 1 and may avoid occluded buttons; and answers."""

    def phase(rows: np.ndarray, choices: np.ndarray, probs: np.ndarray, *, press: bool) -> Phase:
        rows = rows if soft else rows & (choices != MISSING)
        game, column = np.nonzero(rows)
        target = probs[rows] if soft else history.one_hot(choices[rows])
        fixed = np.eye(history.buttons)[1:, :, None].repeat(len(game), axis=2)
        if press:
            fixed = np.concatenate([fixed, history.available[rows].T[None] - 1.0])
        target = np.ascontiguousarray((target / target.sum(1, keepdims=True)).T)
        return Phase(game, column + (not press), target, fixed)

    return (
        phase(history.played, history.choices, history.sample_probs, press=True),
        phase(history.asked, history.answers, history.answer_probs, press=False),
    )


class Logit:
    """Parameters, in order: an angle per trace; then by phase, fixed weights and trace gains."""

    def __init__(self, phases: Sequence[Phase], inputs: Sequence[np.ndarray]) -> None:
        """Each input is (game, round, button)."""
        self.phases, self.traces = phases, len(inputs)
        self._inputs = [np.ascontiguousarray(x.transpose(2, 1, 0)) for x in inputs]
        sizes = [len(phase.fixed) + self.traces for phase in phases]
        ends = self.traces + np.cumsum(sizes)
        self._own = [np.arange(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.size = int(ends[-1])
        self._states = np.bincount(np.concatenate([phase.state for phase in phases]))

    def leaks(self, x: np.ndarray) -> np.ndarray:
        return np.sin(x[: self.traces])

    def weights(self, x: np.ndarray, phase: int) -> tuple[np.ndarray, np.ndarray]:
        """The phase's fixed weights, and its gains on the traces in their own units."""
        fixed, gains = np.split(x[self._own[phase]], [len(self.phases[phase].fixed)])
        return fixed, gains / np.array([self._kernel(angle)[1] for angle in x[: self.traces]])

    def losses(self, x: np.ndarray, phase: int, games: int) -> np.ndarray:
        """(game,): the summed cross-entropy of the phase's rows."""
        rows = self.phases[phase]
        features = np.concatenate([rows.fixed, _at(self._unroll(x)[0], rows)])
        logp = _log_softmax(np.tensordot(x[self._own[phase]], features, 1))
        return np.bincount(rows.game, -(rows.target * logp).sum(0), minlength=games)

    def fit(self, counts: np.ndarray, *, leaks: Sequence[float] = ()) -> np.ndarray:
        """The best parameters, with each game counted `counts` times.

        Each trace starts at its entry of `leaks`. The last may have none, and is then tried at
        several, since the likelihood can have more than one optimum in it.
        """
        grid = [leaks] if len(leaks) == self.traces else [[*leaks, x] for x in _START_LEAKS]
        x, tried = np.zeros(self.size), []
        for start in grid:
            x = np.concatenate([np.arcsin(start), x[self.traces :]])
            x, loss = self.refine(x, counts, held=self.traces, tolerance=1e-3)
            tried.append((loss, x))
        return self.refine(min(tried, key=lambda pair: pair[0])[1], counts)[0]

    def refine(
        self,
        start: np.ndarray,
        counts: np.ndarray,
        *,
        held: int = 0,
        tolerance: float = 1e-7,
    ) -> tuple[np.ndarray, float]:
        """The nearest optimum, by Newton's method in a trust region, and its loss per game.

        The first `held` leaks stay where they start.
        """

        @lru_cache(maxsize=1)
        def terms(free: tuple[float, ...]) -> tuple[float, np.ndarray, np.ndarray]:
            loss, gradient, hessian = self.objective(np.append(start[:held], free), counts)
            return loss, gradient[held:], hessian[held:, held:]

        result = minimize(
            lambda free: terms(tuple(free))[:2],
            start[held:],
            jac=True,
            hess=lambda free: terms(tuple(free))[2],
            method="trust-exact",
            options={"gtol": tolerance, "maxiter": 200},
        )
        return np.append(start[:held], result.x), result.fun

    def objective(self, x: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The penalised loss per game, with its exact gradient and Hessian."""
        penalty = PENALTY * (np.arange(self.size) >= self.traces)
        loss, gradient, hessian = penalty @ x**2, 2 * penalty * x, np.diag(2 * penalty)
        angles, unrolled = np.arange(self.traces), self._unroll(x)
        for rows, own in zip(self.phases, self._own, strict=True):
            trace, slope, curve = _at(unrolled, rows)
            gains, count = own[len(rows.fixed) :], counts[rows.game]
            jacobian = np.concatenate([x[gains, None, None] * slope, rows.fixed, trace])
            logp = _log_softmax(np.tensordot(x[own], jacobian[self.traces :], 1))
            p = np.exp(logp)
            residual = count * (p - rows.target)
            used = np.append(angles, own)

            loss -= count @ (rows.target * logp).sum(0)
            gradient[used] += np.tensordot(jacobian, residual)
            jacobian -= np.einsum("fbr,br->fr", jacobian, p)[:, None]
            jacobian *= np.sqrt(count * p)
            flat = jacobian.reshape(len(used), -1)
            hessian[np.ix_(used, used)] += flat @ flat.T
            hessian[angles, angles] += x[gains] * np.tensordot(curve, residual)
            hessian[[angles, gains], [gains, angles]] += np.tensordot(slope, residual)
        total = counts.sum()
        return loss / total, gradient / total, hessian / total

    def _kernel(self, angle: float) -> tuple[np.ndarray, float]:
        """(state, round) weights divided by their typical size, and that size."""
        rounds = self._inputs[0].shape[1]
        weights = retention(rounds, beta=np.sin(angle))
        # A geometric mean over the rows: at a negative leak the last rounds would drown the rest.
        sizes = np.log(np.linalg.norm(weights, axis=1))[: len(self._states) - 1]
        size = np.exp(np.average(sizes, weights=self._states[1:]))
        return np.vstack([np.zeros(rounds), weights]) / size, size

    def _unroll(self, x: np.ndarray) -> np.ndarray:
        """(3, trace, button, state, game): traces, and two derivatives by their angles."""
        if not self.traces:
            return np.zeros((3, 0))
        unrolled = []
        for angle, values in zip(x, self._inputs, strict=False):
            low, mid, high = (self._kernel(angle + step)[0] for step in (-_STEP, 0, _STEP))
            kernels = [mid, (high - low) / (2 * _STEP), (high - 2 * mid + low) / _STEP**2]
            unrolled.append(np.stack(kernels)[:, None] @ values)
        return np.stack(unrolled, axis=1)


def _at(unrolled: np.ndarray, rows: Phase) -> np.ndarray:
    """(..., trace, button, state, game) -> (..., trace, button, row)."""
    if not unrolled.size:
        return np.zeros((*unrolled.shape, *rows.target.shape))
    flat = unrolled.reshape(*unrolled.shape[:-2], -1)
    return flat.take(rows.state * unrolled.shape[-1] + rows.game, axis=-1)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(0)
    return logits - np.log(np.exp(logits).sum(0))
