"""Where to compute, in which precision, and how much at a time."""

import json
import os
import timeit
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil
import torch

# torch's CPU kernels are built for each new shape, and a thousand of them are kept, at half a
# megabyte each. Packs keep changing shape, so keep only enough for the pack in hand.
for _variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "128")

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_BITS = {"4bit": 4, "8bit": 8}
_SPREADS = ("balanced", "sequential")
Device = str | Mapping[str, str | int]


def placement(device: Device) -> tuple[Any, torch.device]:
    """transformers' `device_map`, and a device on which it computes."""
    if isinstance(device, str) and device.endswith(".json"):
        try:
            device = dict(json.loads(Path(device).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f'{device} must be JSON such as {{"model": 0}}.') from error
    if isinstance(device, str):
        place = pick_device("auto" if device in _SPREADS else device)
        return device if device in _SPREADS else place, place
    names = [f"cuda:{x}" if isinstance(x, int) else str(x) for x in device.values() if x != "disk"]
    cards = [place for place in map(pick_device, names) if place.type != "cpu"]
    return dict(device), next(iter(cards), torch.device("cpu"))


def pick_device(name: str = "auto") -> torch.device:
    """CUDA if there is any, then MPS, then the CPU."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present += ["mps"]
    if torch.cuda.is_available():
        present += [*(f"cuda:{i}" for i in range(torch.cuda.device_count())), "cuda"]
    if name != "auto" and name not in present:
        raise ValueError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    return torch.device(present[-1] if name == "auto" else name)


def pick_precision(name: str, device: torch.device) -> tuple[torch.dtype, int | None]:
    """The dtype, and the weights' bits if they are to be quantised: "4bit", or "float32+4bit"."""
    dtype, _, bits = name.rpartition("+")
    if bits in _BITS:
        return pick_dtype(dtype or "auto", device), _BITS[bits]
    return pick_dtype(name, device), None


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, else float32. Never float16, which overflows."""
    if name in DTYPES:
        return DTYPES[name]
    if name != "auto":
        known = ", ".join(["auto", *DTYPES, *_BITS])
        raise ValueError(f"Unknown dtype '{name}'. Choose from: {known}.")
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        fast = torch.backends.mps.is_macos_or_newer(14, 0)
    else:  # A CPU's flags do not tell whether this build of torch uses them.
        fast = _product_seconds(torch.bfloat16) * 1.5 < _product_seconds(torch.float32)
    return torch.bfloat16 if fast else torch.float32


def _product_seconds(dtype: torch.dtype) -> float:
    x = torch.ones(512, 512, dtype=dtype)
    return min(timeit.repeat(lambda: torch.nn.functional.linear(x, x), number=1, repeat=8))


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for it."""
    signs = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@dataclass
class Limits:
    """Sizes at which throughput levels off. They change speed and rounding, nothing else."""

    pack_tokens: int  # new tokens in one forward pass
    tile_cells: int  # (query, key) pairs in one attention product, for each head
    live_tokens: int  # tokens in the tree
    writers: int  # texts that are generated at once

    @classmethod
    def on(cls, device: torch.device) -> Self:
        if device.type == "cpu":  # A tile stays in the processor's cache.
            return cls(pack_tokens=2048, tile_cells=1 << 16, live_tokens=24_000, writers=64)
        return cls(pack_tokens=8000, tile_cells=1 << 21, live_tokens=160_000, writers=256)

    def halve_packs(self) -> None:
        self.pack_tokens //= 2
        self.tile_cells //= 2
