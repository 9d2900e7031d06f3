"""Where to compute, and how much at a time."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil
import torch

from beliefprobe.errors import InputError

# torch's CPU kernels are built for each new shape, and a thousand of them are kept, at half a
# megabyte each. Packs keep changing shape, so keep only enough for the pack in hand.
for _variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "128")

CPU = torch.device("cpu")
_SPREADS = ("balanced", "sequential")
Device = str | Mapping[str, str | int]


class Placement(NamedTuple):
    device_map: Any  # transformers'
    devices: list[torch.device]  # on which the model computes

    @property
    def device(self) -> torch.device:
        return self.devices[0]


def placement(device: Device) -> Placement:
    if not isinstance(device, Mapping):
        device = _read_map(str(device)) if str(device).endswith(".json") else str(device)
    if isinstance(device, str) and device in _SPREADS:
        cards = [torch.device("cuda", i) for i in range(torch.cuda.device_count())]
        return Placement(device, cards or [pick_device()])
    if isinstance(device, str):
        return Placement(place := pick_device(device), [place])
    names = [f"cuda:{x}" if isinstance(x, int) else str(x) for x in device.values() if x != "disk"]
    cards = [place for place in dict.fromkeys(map(pick_device, names)) if place.type != "cpu"]
    return Placement(dict(device), cards or [CPU])


def _read_map(path: str) -> dict[str, str | int]:
    wrong = f'{path} must be JSON such as {{"model": 0}}.'
    try:
        places = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(wrong) from error
    if not isinstance(places, dict) or not all(isinstance(x, str | int) for x in places.values()):
        raise InputError(wrong)
    return places


def pick_device(name: str = "auto") -> torch.device:
    """CUDA if there is any, then MPS, then the CPU."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present += ["mps"]
    if torch.cuda.is_available():
        present += [*(f"cuda:{i}" for i in range(torch.cuda.device_count())), "cuda"]
    if name != "auto" and name not in present:
        raise InputError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    return torch.device(present[-1] if name == "auto" else name)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available


def to_host(tensor: torch.Tensor) -> torch.Tensor:
    """For a large, short-lived copy. A GPU fills pinned memory faster, and torch reuses it."""
    if not tensor.is_cuda:
        return tensor.cpu()
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)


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
