"""Every private name of torch and transformers that we use, each with its fallback.

A release may move or drop any of them, so each is looked up when it is needed.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.modules import module as torch_modules

HookTable = dict[int, Any]  # torch's own, from a handle's id to its hook
_BROKEN_OPERATOR = (AttributeError, RuntimeError, TypeError)  # gone, failing, or called otherwise


def _private(owner: Any, name: str) -> Any:
    """None if it is gone. An `owner` that is a string names an internal module."""
    try:
        return getattr(import_module(owner) if isinstance(owner, str) else owner, name, None)
    except ImportError:
        return None


def onednn_has_bfloat16() -> bool:
    try:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    except _BROKEN_OPERATOR:
        return False


def onednn_copy(weight: Tensor) -> Tensor | None:
    """The weight in the order in which oneDNN multiplies it, or None if it cannot be had."""
    try:
        return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous())
    except _BROKEN_OPERATOR:
        return None


def onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None, copy: Tensor | None) -> Tensor:
    """`linear`, by the operator that `torch.compile` uses for frozen weights."""
    try:
        matrix = weight if copy is None else copy
        return torch.ops.mkldnn._linear_pointwise.default(x, matrix, bias, "none", [], "")
    except _BROKEN_OPERATOR:
        return nn.functional.linear(x, weight, bias)


def pre_hooks(module: nn.Module) -> HookTable:
    return _hook_table(module, "_forward_pre_hooks", module.register_forward_pre_hook)


def post_hooks(module: nn.Module) -> HookTable:
    return _hook_table(module, "_forward_hooks", module.register_forward_hook)


def global_hooks() -> tuple[HookTable, HookTable]:
    """The hooks that run before and after every module."""
    home = torch_modules
    return (
        _hook_table(home, "_global_forward_pre_hooks", home.register_module_forward_pre_hook),
        _hook_table(home, "_global_forward_hooks", home.register_module_forward_hook),
    )


def _hook_table(owner: Any, name: str, register: Callable[..., Any]) -> HookTable:
    if (table := _private(owner, name)) is not None:
        return table
    with register(lambda *_: None) as handle:  # Slower, but a handle knows its table.
        return handle.hooks_dict_ref()


def attention_of(config: Any) -> str | None:
    """There is no public way to read it, and so no fallback: it must be put back after a pass."""
    if _private(type(config), "_attn_implementation") is None:
        raise ImportError(
            f"transformers {transformers.__version__} no longer shows a model's attention setting. "
            "Install the version in beliefprobe's constraints.txt."
        )
    return config._attn_implementation


def set_attention(config: Any, name: str | None) -> None:
    """Call `attention_of` first."""
    config._attn_implementation = name


def is_recurrent(model: Any) -> bool:
    """Without this flag, the check of the tree finds such layers out."""
    return bool(_private(model, "_is_stateful"))


def cache_names() -> Sequence[str]:
    """The names under which a model may return its cache."""
    names = _private("transformers.generation.utils", "ALL_CACHE_NAMES")
    return names or ("past_key_values", "cache_params")


def is_spelt_out_gelu(module: nn.Module) -> bool:
    """If it is not recognised, the module runs as it is."""
    return type(module) is _private("transformers.activations", "NewGELUActivation")


def fresh_model(kind: Any, config: Any, dtype: torch.dtype) -> Any:
    """With new random weights. Converting them afterwards would also round RoPE's frequencies."""
    if build := _private(kind, "_from_config"):
        return build(config, dtype=dtype)
    default = torch.get_default_dtype()
    try:
        torch.set_default_dtype(dtype)
        return kind(config)
    finally:
        torch.set_default_dtype(default)
