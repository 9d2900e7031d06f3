"""Work that no reading depends on, and that is therefore left out of the model's own forward pass.

Below its first edit, a patched branch equals the clean one, so those blocks hand on the clean
branch's output. And after the last attention, a token that nobody reads can affect nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beliefprobe.hooks.standins import matrices, standing_in
from beliefprobe.hooks.tree.cache import Cache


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
    """Stand in for these first blocks, for tokens in `slots` whose clean twins are in `clean`.

    The twins' keys, values and attention sums are copied.
    """

    def stand_in(layer: int, *_inputs: Any, **_options: Any) -> Tensor:
        device = cache.resid.layers[layer].device
        source, target = (torch.as_tensor(x, device=device) for x in (clean, slots))
        for store in (cache.keys, cache.values, cache.received, cache.uniform):
            if layer in store.layers:
                copied = store.layers[layer].index_select(0, source)
                store.write(layer, target, copied, capacity=capacity)
        return cache.resid.layers[layer].index_select(0, source)[None]

    with standing_in({block: partial(stand_in, layer) for layer, block in enumerate(blocks)}):
        yield


@contextmanager
def sparing(
    block: nn.Module, rows: Sequence[int], length: int, attended: Callable[[], bool]
) -> Iterator[None]:
    """Once the last block has `attended`, its matrices multiply only these rows of the pack."""

    def stand_in(forward: Callable[..., Tensor], x: Tensor, *rest: Any, **options: Any) -> Tensor:
        # An expert's input has no batch axis, and its rows are not the pack's.
        if not attended() or x.shape[:-1] != (1, length):
            return forward(x, *rest, **options)
        read = forward(x[:, rows], *rest, **options)
        whole = read.new_zeros(1, length, read.shape[-1])
        whole[:, rows] = read
        return whole

    with standing_in({x: partial(stand_in, x.forward) for x in matrices(block)}):
        yield
