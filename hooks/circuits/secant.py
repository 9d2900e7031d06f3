"""Attention whose gradient does not vanish where its softmax is saturated.

If a head attends fully to one token in a text, and fully to another in the counterfactual, the
softmax is flat at both ends, and a gradient says that its queries and keys do not matter. So the
backward pass takes the secant between the two ends in place of the tangent. With weights p and p′,
and their logarithmic mean m = (p′ − p) / (log p′ − log p),

    p′ − p = (diag m − m mᵀ / Σ m) (scores′ − scores).

That holds exactly, however sharp the attention, and is the usual Jacobian where p′ = p.
"""

from typing import Any

import torch
from torch import Tensor

from beliefprobe.hooks.circuits.parts import KINDS, Port
from beliefprobe.hooks.tree.attention import Step


class SecantSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, scores: Tensor, far: Tensor) -> Tensor:
        """`far` is log p′."""
        near = scores.log_softmax(-1)
        gap = (near - far).abs_().nan_to_num_(0).clamp_(min=1e-20)  # A masked key is −∞ in both.
        context.save_for_backward(torch.maximum(near, far).exp_() * -torch.expm1(-gap) / gap)
        return near.exp()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        [mean] = context.saved_tensors
        centre = (mean * gradient).sum(-1, keepdim=True) / mean.sum(-1, keepdim=True)
        return mean * (gradient - centre), None


class OpenStep(Step):
    """A step that shows its queries, keys and values, and can take one of them from elsewhere."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options, n_spans=0, observer=None)
        self.inputs: dict[tuple[int, str], Tensor] = {}  # by layer and kind: (row, head, d_head)
        self.grafts: dict[Port, Tensor] = {}  # (row, d_head)
        self.logs: list[Tensor] | None = None  # if it is a list, gains each tile's log-weights
        self.far: list[Tensor] = []  # the counterfactual's `logs`, for the secants

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any
    ) -> Tensor:
        given = dict(zip(KINDS, (query, key, value), strict=True))
        for (layer, kind, head), graft in self.grafts.items():
            if layer == self.layer:
                given[kind] = given[kind].clone()
                given[kind][:, head] = graft
        self.inputs |= {(self.layer, kind): x for kind, x in given.items()}
        return super().attend(given["q"], given["k"], given["v"], *rest, **options)

    def softmax(self, scores: Tensor) -> Tensor:
        if self.far:
            return SecantSoftmax.apply(scores, self.far.pop(0))
        if self.logs is not None:
            self.logs.append(scores.log_softmax(-1))
        return super().softmax(scores)
