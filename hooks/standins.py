"""Faster kernels for a few of the model's modules, in their place for the length of one pass.

The checks at load are over before most of them start, so each set of products is first compared
with plain ones.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Conv1D

from beliefprobe.hooks import compat
from beliefprobe.hooks.devices import CPU, free_memory

Forwards = Mapping[nn.Module, Callable[..., Tensor]]
_MAX_COPY = 10**9  # bytes; a job may be allowed far less memory than its machine has free
_MIN_FLOAT32 = 1 << 16  # weights in a matrix, below which calling oneDNN costs more than it saves
_ROUNDING = {torch.float32: 1e-5, torch.bfloat16: 0.01}  # relative, between two orders of summation


@contextmanager
def standing_in(forwards: Forwards) -> Iterator[None]:
    """The modules' hooks still run."""
    own = {module: vars(module).get("forward") for module in forwards}  # accelerate sets one.
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module, before in own.items():
            vars(module).pop("forward", None)
            if before:
                vars(module)["forward"] = before


def matrices(root: nn.Module) -> list[nn.Linear | Conv1D]:
    """Not their subclasses, which may do more than multiply."""
    return [x for x in root.modules() if type(x) is nn.Linear or type(x) is Conv1D]


def fused(model: nn.Module, dtype: torch.dtype) -> Forwards:
    """Kernels that need no copy of a weight, for products in this dtype.

    GPT-2 and its heirs spell their activation out in eight passes over memory. And torch leaves
    float32 products to MKL, which on AMD's processors has less than half of oneDNN's speed.
    """
    gelu = partial(nn.functional.gelu, approximate="tanh")
    spelt = [x for x in model.modules() if compat.is_spelt_out_gelu(x) and _is_as_built(x)]
    products = _for_onednn(model, dtype) if dtype == torch.float32 else []
    # Every reader comes here, so only the smallest matrix is tried.
    if products and not _agrees(min(products, key=lambda x: x.weight.numel()), None, dtype):
        products = []
    return {**dict.fromkeys(spelt, gelu), **{x: partial(_product, x, None) for x in products}}


def laid_out(model: nn.Module, dtype: torch.dtype) -> Forwards:
    """Copies of a small model's weights of this dtype, in the order in which a CPU multiplies them.

    Otherwise torch reorders each matrix again for every product.
    """
    found = [x for x in _for_onednn(model, dtype) if x.weight.dtype == dtype]
    if sum(x.weight.nbytes for x in found) > min(_MAX_COPY, free_memory(CPU) / 4):
        return {}
    copies = {x: copy for x in found if (copy := compat.onednn_copy(_weight(x))) is not None}
    one_of_each_shape = {x.weight.shape: x for x in copies}.values()
    if not all(_agrees(x, copies[x], dtype) for x in one_of_each_shape):
        return {}
    return {x: partial(_product, x, copy) for x, copy in copies.items()}


def _for_onednn(model: nn.Module, dtype: torch.dtype) -> list[nn.Linear | Conv1D]:
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if not (wide and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return []
    narrow = dtype == torch.bfloat16 and compat.onednn_has_bfloat16()
    return [
        x
        for x in matrices(model)
        if _is_as_built(x)
        and (type(x.weight), x.weight.device) == (nn.Parameter, CPU)
        and (narrow or (dtype == torch.float32 and x.weight.numel() >= _MIN_FLOAT32))
    ]


def _product(module: nn.Linear | Conv1D, copy: Tensor | None, x: Tensor) -> Tensor:
    if torch.is_grad_enabled():
        if any(weight.requires_grad for weight in module.parameters()):
            return nn.functional.linear(x, _weight(module), module.bias)
        return _FrozenProduct.apply(x, _weight(module), module.bias)
    if copy is not None and copy.dtype != x.dtype:  # Mixed arithmetic widens the thin matrices.
        copy = None
    return compat.onednn_product(x, _weight(module), module.bias, copy)


class _FrozenProduct(torch.autograd.Function):
    """oneDNN's operator has no gradient of its own."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return compat.onednn_product(x, weight, bias, None)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        [weight] = context.saved_tensors
        return compat.onednn_product(gradient, weight.T, None, None), None, None


@torch.inference_mode()
def _agrees(module: nn.Linear | Conv1D, copy: Tensor | None, dtype: torch.dtype) -> bool:
    """Whether oneDNN gives the plain product of this matrix with a few random rows."""
    weight, bias = _weight(module).to(dtype), module.bias
    bias = None if bias is None else bias.to(dtype)
    rows = torch.randn(1, 8, weight.shape[1], generator=torch.Generator(), device=CPU).to(dtype)
    ours = compat.onednn_product(rows, weight, bias, copy)
    plain = nn.functional.linear(rows, weight, bias)
    if (ours.shape, ours.dtype) != (plain.shape, plain.dtype):
        return False
    return bool((ours - plain).float().norm() <= _ROUNDING[dtype] * plain.float().norm())


def _weight(module: nn.Linear | Conv1D) -> Tensor:
    """(out, in)."""
    return module.weight.T if isinstance(module, Conv1D) else module.weight


def _is_as_built(module: nn.Module) -> bool:
    """Not if another library has replaced its forward pass, or a hook may set its weight."""
    return "forward" not in vars(module) and not compat.pre_hooks(module)
