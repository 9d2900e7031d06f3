"""Below its first edit, a patched branch equals the clean one. So those blocks are not run.

Each hands on the clean branch's output, and copies its keys, values and attention sums. The model's
own forward pass still does the rest.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beliefprobe.hooks.cache import Cache


@contextmanager
def remembering(
    blocks: Sequence[nn.Module], cache: Cache, slots: np.ndarray, *, capacity: int
) -> Iterator[None]:
    """Store every token's output of every block."""

    def remember(layer: int, _block: nn.Module, _inputs: Any, output: Tensor) -> None:
        at = torch.as_tensor(slots, device=output.device)
        cache.resid.write(layer, at, output[0], capacity=capacity)

    with ExitStack() as hooks:
        for layer, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(remember, layer)))
        yield


@contextmanager
def skipping(
    blocks: Sequence[nn.Module],
    cache: Cache,
    clean: np.ndarray,
    slots: np.ndarray,
    *,
    capacity: int,
) -> Iterator[None]:
    """Stand in for these first blocks, for tokens in `slots` whose clean twins are in `clean`."""

    def stand_in(layer: int, *_inputs: Any, **_options: Any) -> Tensor:
        device = cache.resid.layers[layer].device
        source, target = (torch.as_tensor(x, device=device) for x in (clean, slots))
        for store in (cache.keys, cache.values, cache.received, cache.uniform):
            if layer in store.layers:
                copied = store.layers[layer].index_select(0, source)
                store.write(layer, target, copied, capacity=capacity)
        return cache.resid.layers[layer].index_select(0, source)[None]

    own = [vars(block).get("forward") for block in blocks]  # accelerate puts its own there.
    try:
        for layer, block in enumerate(blocks):
            vars(block)["forward"] = partial(stand_in, layer)
        yield
    finally:
        for block, forward in zip(blocks, own, strict=True):
            vars(block).pop("forward", None)
            if forward:
                vars(block)["forward"] = forward
