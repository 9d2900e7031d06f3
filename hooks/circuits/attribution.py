"""Estimates of all parts' patches from backward passes: the gradient times the change.

A tangent misses an effect that has to cross a saturated softmax or norm. A secant finds it, but
can miss that of a weak part, which moves the later states only a little of the way. A screen must
not miss, so each pair takes whichever of the two estimates is larger.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.circuits.interchange import Interchange
from beliefprobe.hooks.circuits.parts import Port, by_part, dots
from beliefprobe.hooks.circuits.secant import Switch


class Attribution:
    """For the sum of `weights` (text, candidate) times the log-probabilities.

    Without `secant`, it is plain attribution patching, which is kept for comparison.
    """

    def __init__(self, batch: Interchange, weights: np.ndarray, *, secant: bool = True) -> None:
        self._batch, self._switch, self._secant = batch, Switch(), secant
        self._pass = batch.differentiable(self._switch)
        self._weights = self._pass.logprobs.new_tensor(weights)
        self._depth = len(batch.anatomy.network.blocks)

    def nodes(self) -> np.ndarray:
        """(row, part): the effect of patching that part at that row."""
        tangent, secant = self._both(self._nodes)
        larger = abs(self._by_pair(secant)) > abs(self._by_pair(tangent))
        return np.where(larger[self._batch.owners], secant, tangent)

    def edges(self, ports: Sequence[Port]) -> np.ndarray:
        """(pair, port, part): the effect of patching only what that port reads of that part. One
        more port comes last: the answer, which reads the last layer's output."""
        tangent, secant = self._both(partial(self._edges, ports))
        return np.where(abs(secant) > abs(tangent), secant, tangent)

    def _both(self, estimate: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        self._switch.secant = False
        tangent = estimate()
        self._switch.secant = self._secant
        return tangent, estimate() if self._secant else tangent

    def _nodes(self) -> np.ndarray:
        points = self._pass.points
        first, *inner = self._gradients([points["resid_pre"][0], *points["z"], *points["mlp_out"]])
        return self._effects(first, inner[: self._depth], inner[self._depth :])

    def _edges(self, ports: Sequence[Port]) -> np.ndarray:
        """One port is in memory at a time, and its rows are summed at once."""
        points, inputs = self._pass.points, self._pass.ports
        at_ports = [inputs[port.layer, port.kind] for port in ports]
        *gradients, last = self._gradients([*at_ports, points["resid_post"][-1]])
        found = []
        for port, state, gradient in zip(ports, at_ports, gradients, strict=True):
            own = torch.zeros_like(gradient)
            own[:, port.head] = gradient[:, port.head]
            read = _pulled(own, state, points["resid_pre"][port.layer])
            found.append(self._into(read, port.layer))
        return np.stack([*found, self._into(last, self._depth)], 1)

    def _into(self, read: Tensor, layer: int) -> np.ndarray:
        """(pair, part), from the gradient with which that layer reads the residual stream."""
        points = self._pass.points
        heads = [_pulled(read, points["attn_out"][i], points["z"][i]) for i in range(layer)]
        return self._by_pair(self._effects(read, heads, [read] * layer))

    def _by_pair(self, effects: np.ndarray) -> np.ndarray:
        """From (row, part). Any parts that it lacks, of the last layers, get 0."""
        batch = self._batch
        sums = np.zeros((len(batch.pairs), len(batch.parts)))
        np.add.at(sums[:, : effects.shape[1]], batch.owners, effects)
        return sums

    def _effects(self, first: Tensor, z: Sequence[Tensor], mlp: Sequence[Tensor]) -> np.ndarray:
        """(row, part), from the gradients at the tokens and in the first layers."""
        change, count = self._batch.change, self._batch.anatomy.heads
        heads = [dots(x, change("z", layer), count) for layer, x in enumerate(z)]
        mlps = [dots(x, change("mlp_out", layer)) for layer, x in enumerate(mlp)]
        return by_part(dots(first, change("resid_pre", 0)), heads, mlps).numpy()

    def _gradients(self, states: list[Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(self._pass.logprobs, states, self._weights, retain_graph=True)


def _pulled(gradient: Tensor, later: Tensor, earlier: Tensor) -> Tensor:
    """The gradient at one state, as one at a state that it was computed from."""
    given = gradient.to(later).reshape(later.shape)
    return torch.autograd.grad(later, earlier, given, retain_graph=True)[0]
