"""Many tasks on one reader, each at its own pace, so that every pass is as full as it can be.

A *task* is a generator. It yields queries, is sent their readings, and returns its result.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from beliefprobe.hooks.devices import is_out_of_memory
from beliefprobe.hooks.queries import Query, Reader, Reading

T = TypeVar("T")
Task = Generator[list[Query], list[Reading], T]


def one(query: Query) -> Task[Reading]:
    [reading] = yield [query]
    return reading


def together(tasks: Iterable[Task[T]]) -> Task[list[T]]:
    """The tasks side by side, until the last has finished."""
    running = [_Running(task) for task in tasks]
    while live := [task for task in running if task.queries]:
        _hand_out(live, (yield [query for task in live for query in task.queries]))
    return [task.result for task in running]


def pooled(
    starts: Iterable[Callable[[], Task[T]]], reader: Callable[[int], Reader], size: int
) -> Iterator[list[T]]:
    """After each pass, the results of the tasks that it finished. New ones take their place.

    `reader` makes one for so many tasks at once. When memory runs out, half as many start again.
    """
    waiting, read = deque(starts), reader(size).read
    pool: dict[_Running[T], Callable[[], Task[T]]] = {}
    while pool or waiting:
        while waiting and len(pool) < size:
            pool[_Running(waiting[0]())] = waiting[0]
            waiting.popleft()
        try:
            readings = read([query for task in pool for query in task.queries])
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if size == 1:
                raise MemoryError("Even one text at a time does not fit in memory.") from error
            waiting.extendleft(reversed(pool.values()))
            size, read, pool = size // 2, reader(size // 2).read, {}
            continue
        _hand_out(pool, readings)
        yield [task.result for task in pool if not task.queries]
        pool = {task: start for task, start in pool.items() if task.queries}


class _Running(Generic[T]):
    result: T

    def __init__(self, task: Task[T]) -> None:
        self._task = task
        self.send(None)

    def send(self, readings: list[Reading] | None) -> None:
        try:
            self.queries = next(self._task) if readings is None else self._task.send(readings)
        except StopIteration as end:
            self.queries, self.result = [], end.value


def _hand_out(tasks: Iterable[_Running[T]], readings: list[Reading]) -> None:
    rest = iter(readings)
    for task in tasks:
        task.send(list(islice(rest, len(task.queries))))
