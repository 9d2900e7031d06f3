"""Estimates of all parts' patches from one backward pass: the gradient times the change."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.circuits.interchange import Interchange
from beliefprobe.hooks.circuits.parts import Port, by_part, dots


class Attribution:
    """For the sum of `weights` (text, candidate) times the log-probabilities.

    Without `secant`, it is plain attribution patching, which is kept for comparison.
    """

    def __init__(self, batch: Interchange, weights: np.ndarray, *, secant: bool = True) -> None:
        self._batch, self._pass = batch, batch.differentiable(secant=secant)
        self._weights = self._pass.logprobs.new_tensor(weights)
        self._depth = len(batch.anatomy.network.blocks)

    def nodes(self) -> np.ndarray:
        """(row, part): the effect of patching that part at that row."""
        points = self._pass.points
        first, *inner = self._gradients([points["resid_pre"][0], *points["z"], *points["mlp_out"]])
        return self._effects(first, inner[: self._depth], inner[self._depth :])

    def edges(self, ports: Sequence[Port]) -> np.ndarray:
        """(pair, port, part): the effect of patching only what that port reads of that part. One
        more port comes last: the answer, which reads the last layer's output.

        One port is in memory at a time, and its rows are summed at once.
        """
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
        batch, points = self._batch, self._pass.points
        heads = [_pulled(read, points["attn_out"][i], points["z"][i]) for i in range(layer)]
        effects = self._effects(read, heads, [read] * layer)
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
