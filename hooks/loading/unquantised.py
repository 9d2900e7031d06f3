"""A quantised model's matrices as they were, read from its checkpoint one at a time.

So the error of quantising can be measured where the original model would not fit.
"""

from collections.abc import Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor, nn
from transformers import Conv1D

from beliefprobe.hooks.standins import Forwards


def original_products(blocks: nn.Module, files: Sequence[Path]) -> Forwards | None:
    """None if a matrix has no single match, as when transformers renames it while loading."""
    stored: dict[tuple[Path, str], int] = {}
    for path in files:
        with safe_open(path, "pt") as file:
            keys = file.keys()
            stored |= {(path, key): prod(file.get_slice(key).get_shape()) for key in keys}
    forwards: dict[nn.Module, Any] = {}
    for name, module in blocks.named_modules():
        if isinstance(module, nn.Linear) and not module.weight.is_floating_point():
            # What stands before the block's number differs between checkpoints of one model.
            ending = f".{name.removesuffix('.base_layer')}.weight"
            size = module.in_features * module.out_features
            matches = [
                at for at, count in stored.items() if at[1].endswith(ending) and count == size
            ]
            if len(matches) != 1:
                return None
            forwards[module] = partial(_product, module, *matches[0])
    return forwards


def _product(module: Any, path: Path, key: str, x: Tensor) -> Tensor:
    with safe_open(path, "pt") as file:
        weight = file.get_tensor(key).to(x)
    transposed = getattr(module, "source_cls", None) is Conv1D
    return nn.functional.linear(x, weight.T if transposed else weight, module.bias)
