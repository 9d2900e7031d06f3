"""What each part adds to a change in the answer by its own write, through no later layer.

The last layer's output is the sum of all writes, but the final norm is not linear. So each part's
change is read with the mean gradient along the line between the two texts' outputs. Those readings
add up to the change in the answer, and a part that does not change gets 0. With each text's own
scale of the norm, a large constant write would be credited with the change of that scale.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.circuits.parts import by_part, dots, written
from beliefprobe.hooks.queries import Reading
from beliefprobe.hooks.unembedding import unembedded

HOOKS = ("z", "attn_out", "mlp_out")
_NODES = 4  # of Gauss's rule, which is then exact up to the seventh degree


def direct_effects(
    anatomy: Anatomy,
    real: Sequence[Reading],
    other: Sequence[Reading],
    candidates: Sequence[int],
    weights: np.ndarray,
) -> np.ndarray:
    """(text, part): each part's share of the change in `weights` (text, candidate) times the
    log-probabilities among the candidates. The readings have the HOOKS."""
    network = anatomy.network

    def ends(hook: str, layer: int) -> Tensor:
        """(2, text, width)."""
        states = [torch.stack([x.points[hook][layer] for x in both]) for both in (real, other)]
        return torch.stack(states).flatten(2).to(network.devices[layer])

    def change(hook: str, layer: int) -> Tensor:
        return ends(hook, layer).float().diff(dim=0)

    with torch.enable_grad(), network.frozen():
        answer = partial(unembedded, network, candidates=np.array(candidates))
        read = _mean_gradient(answer, ends("resid_post", -1), torch.as_tensor(weights), _NODES)
        heads, layers = [], range(len(network.blocks))
        with network.inference("eager"):
            for layer in layers:
                projection, last = (anatomy.taps(x)[layer].module for x in ("z", "attn_out"))
                write, nodes = partial(written, anatomy, layer), 1 if last is projection else _NODES
                gradient = _mean_gradient(write, ends("z", layer), read, nodes)
                heads.append(dots(gradient, change("z", layer), anatomy.heads))
    tokens = change("resid_post", 0) - change("attn_out", 0) - change("mlp_out", 0)
    mlps = [dots(read, change("mlp_out", layer)) for layer in layers]
    return by_part(dots(read, tokens), heads, mlps).numpy()


def _mean_gradient(
    function: Callable[[Tensor], Tensor], ends: Tensor, weights: Tensor, nodes: int
) -> Tensor:
    """Of `weights` times the function, along the line between the two `ends`."""
    total = torch.zeros_like(ends[0], dtype=torch.float32)
    for node, share in zip(*np.polynomial.legendre.leggauss(nodes), strict=True):
        result = function(state := ends[0].lerp(ends[1], (node + 1) / 2).requires_grad_())
        total += share / 2 * torch.autograd.grad(result, state, weights.to(result))[0]
    return total
