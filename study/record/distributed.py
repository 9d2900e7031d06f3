"""The processes of one `accelerate launch` or torchrun, which share out games.

Play needs only the launcher's key-value store. Teaching also adds up gradients, in a process group.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from typing import Any, Self

_PATIENCE = timedelta(days=7)  # If a process fails, the launcher stops the others.
_MEETINGS = count()


def launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


@dataclass(frozen=True)
class Processes:
    """By default, one process alone."""

    rank: int = 0
    size: int = 1
    store: Any = field(default=None, repr=False)

    @classmethod
    def join(cls) -> Self:
        if not launched():
            return cls()
        from torch import distributed

        store, rank, size = next(distributed.rendezvous("env://", timeout=_PATIENCE))
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
        return cls(rank, size, distributed.PrefixStore(f"beliefprobe/{attempt}", store))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def device(self, asked: str) -> str:
        """Each process takes its own card."""
        import torch

        if self.size > 1 and asked in ("auto", "cuda") and torch.cuda.is_available():
            return f"cuda:{os.environ['LOCAL_RANK']}"
        return asked

    def gather(self, value: Any) -> list[Any]:
        """Wait for all the others, and give every process's value."""
        if self.size == 1:
            return [value]
        meeting = next(_MEETINGS)
        self.store.set(f"{meeting}/{self.rank}", json.dumps(value))
        return [json.loads(self.store.get(f"{meeting}/{rank}")) for rank in range(self.size)]

    @contextmanager
    def adding_up(self, device: Any) -> Iterator[Callable[[Any], object]]:
        """Gives a function that replaces a tensor by its sum over all processes."""
        from torch import distributed

        own = self.size > 1 and not distributed.is_initialized()  # A script may have its group.
        if own:
            store = distributed.PrefixStore(f"group {next(_MEETINGS)}", self.store)
            backend = "nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(
                backend, store=store, rank=self.rank, world_size=self.size, timeout=_PATIENCE
            )
        try:
            yield distributed.all_reduce if self.size > 1 else lambda alone: None
        finally:
            if own:
                distributed.destroy_process_group()
