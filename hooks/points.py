"""Hook points inside a block, found by watching the model and not by its modules' names.

    attn_out, mlp_out   the two outputs for which resid_pre + attn_out + mlp_out = resid_post
    z                   each head's output: the input of the last projection before attn_out

A sublayer's own output need not be what joins the residual stream. Gemma and OLMo-2 normalise it
first, and the sum finds those norms. Granite scales it outside any module, and is refused.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from beliefprobe.errors import InputError

POINTS = ("attn_out", "mlp_out", "z")
_ROUNDING = 4  # units in the last place, for three terms added in any order


class Tap(NamedTuple):
    module: nn.Module
    at_input: bool = False
    heads: int = 0  # that lie side by side in what it reads, if any do

    def read(self, inputs: Sequence[Any], output: Any) -> Any:
        value = inputs if self.at_input else output
        return value[0] if isinstance(value, tuple | list) and value else value

    def rewrite(self, change: Callable[[Tensor], Tensor]) -> RemovableHandle:
        """Until the handle is removed, the model goes on from the changed state."""

        def hook(_module: nn.Module, inputs: Any, output: Any = None) -> Any:
            whole, state = inputs if self.at_input else output, change(self.read(inputs, output))
            return state if isinstance(whole, Tensor) else (state, *whole[1:])

        if self.at_input:
            return self.module.register_forward_pre_hook(hook)
        return self.module.register_forward_hook(hook)


class _Call(NamedTuple):
    module: nn.Module
    input: Tensor | None
    output: Tensor | None


def find_taps(
    blocks: Sequence[nn.Module], heads: int, run: Callable[[], object]
) -> dict[str, list[Tap]]:
    """Each of POINTS in each block. `run` passes one text through the model."""
    calls: list[list[_Call]] = [[] for _ in blocks]
    with ExitStack() as hooks:
        for block, seen in zip(blocks, calls, strict=True):
            for module in block.modules():
                hooks.enter_context(module.register_forward_hook(partial(_note, seen)))
        run()
    by_block = [_taps(layer, seen, heads) for layer, seen in enumerate(calls)]
    return {name: [taps[i] for taps in by_block] for i, name in enumerate(POINTS)}


def _note(calls: list[_Call], module: nn.Module, inputs: Any, output: Any) -> None:
    # Copies, since some blocks go on to add in place.
    values = (Tap(module, at_input).read(inputs, output) for at_input in (True, False))
    calls.append(_Call(module, *(x.clone() if isinstance(x, Tensor) else None for x in values)))


def _taps(layer: int, calls: list[_Call], heads: int) -> tuple[Tap, Tap, Tap]:
    """Calls are in the order in which they ended, so the block's own is the last."""
    *inner, (_, pre, post) = calls
    if pre is not None and post is not None:
        # A mixture of experts may drop the batch axis.
        shapes = (post.shape, post.shape[1:])
        parts = {i: x for i, (_, _, x) in enumerate(inner) if x is not None and x.shape in shapes}
        sums = [(_miss(pre, parts[a], parts[m], post), a, m) for a, m in combinations(parts, 2)]
        miss, attention, mlp = min(sums, default=(torch.inf, 0, 0))
        matrices = [x.module for x in inner[: attention + 1] if _is_projection(x.module)]
        # Where the two run side by side, the sum alone cannot tell which is which.
        in_order = any("Attention" in type(x.module).__name__ for x in inner[:mlp])
        if miss <= _ROUNDING * torch.finfo(post.dtype).eps and matrices and in_order:
            return (
                Tap(inner[attention].module),
                Tap(inner[mlp].module),
                Tap(matrices[-1], True, heads),
            )
    raise InputError(
        f"In layer {layer} of this model, no two modules' outputs add up to what joins the "
        "residual stream. Its only hook point is resid_post."
    )


def _miss(pre: Tensor, attention: Tensor, mlp: Tensor, post: Tensor) -> float:
    """How far the three are from adding up, relative to their size, at the worst token."""
    terms = torch.stack(
        [x.to(post.device).flatten(0, -2).float() for x in (pre, attention, mlp, -post)]
    )
    return float((terms.sum(0).norm(dim=-1) / terms.norm(dim=-1).amax(0)).max())


def _is_projection(module: nn.Module) -> bool:
    return getattr(getattr(module, "weight", None), "ndim", 0) == 2
