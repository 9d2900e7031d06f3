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
_MAX_BYTES = 2 * 10**9  # for all calls at once
_controller = cache(ThreadpoolController)


def side_by_side(
    work: Callable[[T], R], items: Sequence[T], device: torch.device, *, each_bytes: int = 1
) -> list[R]:
    """`map`, on as many cores as torch would use. Each call may take `each_bytes` of memory."""
    cores = torch.get_num_threads() if device.type == "cpu" else 1
    count = min(cores, len(items), _MAX_BYTES // each_bytes)
    if count <= 1:
        return list(map(work, items))
    with _controller().limit(limits=cores // count), workers(count, cores=cores // count) as pool:
        return list(pool.map(work, items))


def workers(count: int, *, cores: int) -> ThreadPoolExecutor:
    """Threads in each of which torch uses only that many cores."""
    controller = _controller()  # Listing libraries can deadlock with another thread's import.

    def start() -> None:
        torch.get_num_threads()  # torch sets a new thread's count at its first call.
        controller.limit(limits=cores, user_api="openmp")

    return ThreadPoolExecutor(count, initializer=start)
