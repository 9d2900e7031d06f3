"""A fit for each core. Spreading one fit over all cores gains less, and on a busy machine its
threads wait for each other so long that it takes many times longer."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_controller = cache(ThreadpoolController)


def side_by_side(work: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    """`map`, on as many threads as torch would use."""
    cores = torch.get_num_threads() if device.type == "cpu" else 1
    if cores == 1 or not items:
        return list(map(work, items))
    share = max(1, cores // len(items))
    with _controller().limit(limits=share), workers(cores, cores=share) as pool:
        return list(pool.map(work, items))


def workers(count: int, *, cores: int) -> ThreadPoolExecutor:
    """Threads in each of which torch uses only that many cores."""

    def start() -> None:
        torch.get_num_threads()  # torch sets a new thread's count at its first call.
        _controller().limit(limits=cores, user_api="openmp")

    return ThreadPoolExecutor(count, initializer=start)
