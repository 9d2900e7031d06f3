"""Gradients that do not vanish where a softmax or a norm is saturated.

If a head attends fully to one token in a text, and fully to another in the counterfactual, the
softmax is flat at both ends, and a gradient says that its queries and keys do not matter. Likewise,
if a state turns right round, a norm sees only a change of length, which it takes out. So for both,
the backward pass can take the secant between the two ends in place of the tangent.

MLPs keep their tangents. With secants there too, a taught model's heads were estimated worse.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from beliefprobe.hooks.standins import Forwards


@dataclass
class Switch:
    """It is read during each backward pass, so that one graph gives secants and tangents."""

    secant: bool = True


class SecantSoftmax(torch.autograd.Function):
    """With weights p and p′, and their logarithmic mean m = (p′ − p) / (log p′ − log p),

        p′ − p = (diag m − m mᵀ / Σ m) (scores′ − scores).

    That holds exactly, however sharp the attention, and is the usual Jacobian where p′ = p.
    """

    @staticmethod
    def forward(context: Any, scores: Tensor, far: Tensor, switch: Switch) -> Tensor:
        """`far` is log p′."""
        near = scores.log_softmax(-1)
        gap = (near - far).abs_().nan_to_num_(0).clamp_(min=1e-20)  # A masked key is −∞ in both.
        mean, context.switch = torch.maximum(near, far).exp_() * -torch.expm1(-gap) / gap, switch
        context.save_for_backward(mean, weights := near.exp())
        return weights

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        mean = context.saved_tensors[0 if context.switch.secant else 1]
        centre = (mean * gradient).sum(-1, keepdim=True) / mean.sum(-1, keepdim=True)
        return mean * (gradient - centre), None, None


class SecantNorm(torch.autograd.Function):
    """Broyden's update: the least change to the Jacobian J that makes it take Δx to Δy,

    J + (Δy − J Δx) Δxᵀ / |Δx|².
    """

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        norm: Callable[[Tensor], Tensor],
        far_x: Tensor,
        far_y: Tensor,
        switch: Switch,
    ) -> Tensor:
        with torch.enable_grad():
            y = norm(inner := x.detach().requires_grad_())
        context.ends = inner, y, far_x.float() - x, far_y.float() - y
        context.switch = switch
        return y.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, y, dx, dy = context.ends
        [pulled] = torch.autograd.grad(y, x, gradient, retain_graph=True)
        if context.switch.secant:
            miss = (gradient * dy - pulled * dx).sum(-1, keepdim=True)
            update = dx * miss / dx.square().sum(-1, keepdim=True).clamp(min=1e-20)
            pulled = (pulled + update).to(pulled)
        return pulled, None, None, None, None


class Secants:
    """For two passes over the same rows. The counterfactuals' comes first, without gradients, and
    leaves the far end of each secant for the real texts' pass."""

    def __init__(self, model: nn.Module, switch: Switch) -> None:
        self._switch = switch
        self._far: deque[Any] = deque()
        norms = (x for x in model.modules() if type(x).__name__.endswith("Norm"))
        self.norms: Forwards = {x: partial(self._norm, x.forward) for x in norms}

    def softmax(self, scores: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return SecantSoftmax.apply(scores, self._far.popleft(), self._switch)
        self._far.append(scores.log_softmax(-1))
        return self._far[-1].exp()

    def _norm(self, norm: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return SecantNorm.apply(x, norm, *self._far.popleft(), self._switch)
        self._far.append((x, y := norm(x)))
        return y
