"""From terms and parameters to features by row, and from the rows' loss back to the parameters."""

from typing import Any

import numpy as np
from scipy.special import softmax

from beliefprobe.fitting.likelihood.choices import Phase, cross_entropy, curvature
from beliefprobe.fitting.likelihood.models import Term, weight_name

_ORDERS = 3  # a trace, and two derivatives
_STEP = 1e-4  # for derivatives of the weights by lag
_DIFFERENCES = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]]) / [[1], [_STEP], [_STEP**2]]


class Trace:
    """A term's leaky sums, for all phases."""

    def __init__(self, term: Term, leak: int, states: np.ndarray) -> None:
        self.term, self.leak = term, leak
        self._values = np.ascontiguousarray(term.values.transpose(2, 1, 0))
        rounds = self._values.shape[1]
        self._lags = np.arange(rounds + 1)[:, None] - np.arange(1, rounds + 1)  # (state, round)
        rows = np.bincount(states, minlength=rounds + 1)[1:]
        self._shares = rows / max(rows.sum(), 1)
        self._unrolled = np.empty((_ORDERS, len(self._values), rounds + 1, len(term.values)))
        self._at = (np.nan, 0)  # the leak and orders that it holds, which the next phase asks for

    def weights(self, leak: float | np.ndarray) -> np.ndarray:
        """(..., lag): the weight of a round by its age, over the trace's typical size."""
        weights = (1 - np.asarray(leak))[..., None] ** np.arange(len(self._shares))
        # A geometric mean over the rows: at a negative leak the last rounds would drown the rest.
        return weights / np.exp(np.log((weights**2).cumsum(-1)) @ self._shares / 2)[..., None]

    def unroll(self, leak: float, orders: int) -> np.ndarray:
        """(order, button, state × game): the trace, then its derivatives by the leak."""
        if self._at != (leak, orders):
            by_lag = _DIFFERENCES[:orders] @ self.weights(leak + np.array([-_STEP, 0, _STEP]))
            kernels = by_lag[:, self._lags] * (self._lags >= 0)
            np.matmul(kernels[:, None], self._values, out=self._unrolled[:orders])
            self._at = (leak, orders)
        return self._unrolled[:orders].reshape(orders, len(self._values), -1)


class Design:
    """The features of some rows of one phase, and where that phase's parameters lie."""

    def __init__(
        self, phase: Phase, terms: list[Term], traces: list[Trace], first: int, *, start: int
    ) -> None:
        """The terms begin at game `first`, and the parameters at `start`."""
        games = phase.game - first
        self._phase, self._buttons = phase, len(phase.target)
        self._traces = [trace for trace in traces if phase.name in trace.term.phases]
        fixed = phase.fixed | {
            weight_name(x.name, phase.name): x.values[games, phase.state - 1].T * (phase.state > 0)
            for x in terms
            if phase.name in x.phases and not x.leak
        }
        # (feature, button, row). Overwritten, as fresh memory would cost a fifth of each step.
        self._features = np.empty((len(fixed) + _ORDERS * len(self._traces), *phase.target.shape))
        for feature, values in zip(self._features, fixed.values(), strict=False):
            feature[:] = values
        self._flat = self._features.reshape(len(self._features), phase.target.size)
        self._fixed = list(fixed)
        self.own = start + np.arange(self._buttons + len(self._fixed) + len(self._traces))
        self._gains = self.own[self._buttons + len(self._fixed) :]
        self._leaks = np.array([trace.leak for trace in self._traces], dtype=int)
        self._cells = phase.state * (len(terms[0].values) if terms else 0) + games

    @property
    def weights(self) -> dict[str, int]:
        """Where each weight lies among the parameters."""
        traces = (weight_name(trace.term.name, self._phase.name) for trace in self._traces)
        return dict(zip([*self._fixed, *traces], self.own[self._buttons :].tolist(), strict=True))

    def parameters(self, x: np.ndarray) -> dict[str, Any]:
        units = [1] * len(self._fixed) + [trace.weights(x[trace.leak])[0] for trace in self._traces]
        weights = zip(self.weights.items(), units, strict=True)
        omega = tuple(softmax(x[self.own[: self._buttons]]).tolist())
        return {weight_name("omega", self._phase.name): omega} | {
            name: float(x[at] * unit) for (name, at), unit in weights
        }

    def loss(self, x: np.ndarray, orders: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cross-entropy, and the policy. Leaves so many orders in the features."""
        self._unroll(x, orders)
        bias, weights = x[self.own[: self._buttons]], x[self.own[self._buttons :]]
        logits = (weights @ self._flat[: len(weights)]).reshape(self._phase.target.shape)
        return cross_entropy(self._phase.target, np.add(logits, bias[:, None], out=logits))

    def derivatives(
        self, x: np.ndarray, counts: np.ndarray, *, moving: bool
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss, its gradient and its Hessian. Those by the leaks only if `moving`."""
        orders, counts = _ORDERS if moving else 1, counts[self._phase.game]
        losses, policy = self.loss(x, orders)
        residual = (policy - self._phase.target) * counts
        flat = self._flat[: len(self._fixed) + orders * len(self._traces)]
        pulls = np.concatenate([residual.sum(1), flat @ residual.ravel()])

        # The chain rule: a change of a leak acts as a weight on its traces' first derivatives.
        identity = np.eye(len(x))
        leaks, gains = (identity[at if moving else []] for at in (self._leaks, self._gains))
        slopes, curves = pulls[len(self.own) :].reshape(2, -1)
        moves = (gains @ x)[:, None] * leaks
        chain = np.concatenate([identity[self.own], moves])
        by_feature = curvature(self._features[: len(chain) - self._buttons], policy, counts)
        mixed = (leaks.T * slopes) @ gains  # The logits are not linear in a leak.
        hessian = chain.T @ by_feature @ chain + mixed + mixed.T + np.diag(curves @ moves)
        return counts @ losses, pulls[: len(chain)] @ chain, hessian

    def _unroll(self, x: np.ndarray, orders: int) -> None:
        """After the fixed features, write the traces, and then each order of derivative."""
        for i, trace in enumerate(self._traces):
            own = self._features[len(self._fixed) + i :: len(self._traces)][:orders]
            for feature, values in zip(own, trace.unroll(x[trace.leak], orders), strict=True):
                values.take(self._cells, axis=1, out=feature, mode="clip")  # No buffer, this way.
            if trace.term.grows:
                own *= self._phase.state - 1
