"""Progress on stderr, with the time left: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

T = TypeVar("T")
Advance = Callable[[int], None]
_LOG_SECONDS = 15


def say(message: str) -> None:
    _console().print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(label: str, total: int, *, done: int = 0) -> Iterator[Advance]:
    console = _console()
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(
        "{task.description}",
        *columns,
        "{task.fields[note]}",
        console=console,
        redirect_stdout=False,
        speed_estimate_period=3600,
    )
    task, logged = bar.add_task(label, total=total, completed=done, note="left"), time.monotonic()

    def advance(steps: int) -> None:
        nonlocal logged
        bar.advance(task, steps)
        if bar.finished:
            bar.update(task, note="taken")
        elif not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
            console.print(bar)
            logged = time.monotonic()

    with bar:
        advance(0)
        yield advance


def counted(items: Iterable[T], advance: Advance) -> Iterator[T]:
    for item in items:
        yield item
        advance(1)


def _console() -> Console:
    return Console(stderr=True, force_jupyter=False)
