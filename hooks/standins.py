"""Faster kernels for a few of the model's modules, in their place for the length of one pass."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from beliefprobe.hooks.devices import free_memory

Forwards = Mapping[nn.Module, Callable[..., Tensor]]
_MAX_COPY = 10**9  # bytes; a job may be allowed far less memory than its machine has free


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


def fused(model: nn.Module) -> Forwards:
    """GPT-2 and its heirs spell their activation out in eight passes over memory."""
    gelu = partial(nn.functional.gelu, approximate="tanh")
    return {x: gelu for x in model.modules() if type(x) is NewGELUActivation and _is_as_built(x)}


def laid_out(model: nn.Module) -> Forwards:
    """Copies of a small model's bfloat16 weights, in the order in which a CPU multiplies them.

    Otherwise torch reorders each matrix again for every product.
    """
    cpu, wide = torch.device("cpu"), torch.backends.cpu.get_cpu_capability() == "AVX512"
    usable = wide and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    if not (usable and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return {}
    found = [
        x
        for x in matrices(model)
        if _is_as_built(x)
        and (type(x.weight), x.weight.device, x.weight.dtype) == (nn.Parameter, cpu, torch.bfloat16)
    ]
    if sum(x.weight.nbytes for x in found) > min(_MAX_COPY, free_memory(cpu) / 4):
        return {}
    return {x: _product(x) for x in found}


def _product(module: nn.Linear | Conv1D) -> Callable[[Tensor], Tensor]:
    """These are the operators that `torch.compile` uses for frozen weights."""
    weight = module.weight.T if isinstance(module, Conv1D) else module.weight
    weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous())
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: linear(x, weight, module.bias, "none", [], "")


def _is_as_built(module: nn.Module) -> bool:
    """Not if another library has replaced its forward pass, or a hook may set its weight."""
    return "forward" not in vars(module) and not module._forward_pre_hooks
