"""The processes of one `accelerate launch` or torchrun, which share out a run's games.

They exchange no tensors, so they need no process group: only the launcher's key-value store.
"""

import json
import os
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
