"""earlier/, which keeps whatever is replaced in a folder, and the report that goes with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from filelock import FileLock

from beliefprobe.study.common.progress import say
from beliefprobe.study.store.files import LOCK

REPORT = "report.html"
_due: ContextVar[dict[Path, bool]] = ContextVar("reports_due")


def is_read_only(folder: Path) -> bool:
    return not os.access(folder, os.W_OK)


@contextmanager
def updating(run: Path) -> Iterator[None]:
    """The lock on a folder's results. It is held only briefly, and others wait for it: a command
    that has finished its work must not be turned away."""
    lock = run.resolve() / f"{LOCK}-results"
    with nullcontext() if is_read_only(run) else FileLock(lock, is_singleton=True):
        yield


def outdate(run: Path, paths: Sequence[Path] = ()) -> None:
    """Call it before the run changes, so that no report is older than its run even after a kill."""
    with updating(run):
        if (run / REPORT).exists():
            _due.get({}).setdefault(run, False)
        set_aside(run, [*paths, run / REPORT])


def ask_for_report(folder: Path) -> None:
    """The command will write it as it ends, unless the folder is read-only."""
    if not is_read_only(folder):
        _due.get({})[folder] = True


@contextmanager
def reports_due() -> Iterator[dict[Path, bool]]:
    """The folders whose report is outdated within this block, and whether it was asked for."""
    due: dict[Path, bool] = {}
    token = _due.set(due)
    try:
        yield due
    finally:
        _due.reset(token)


def set_aside(run: Path, paths: Sequence[Path]) -> None:
    """Move those of a folder's files that exist to a new earlier/N, under the same names."""
    with updating(run):
        if not (names := [path.relative_to(run) for path in paths if path.exists()]):
            return
        earlier = next(x for i in count(1) if not (x := run / "earlier" / str(i)).exists())
        for name in names:
            (earlier / name).parent.mkdir(parents=True, exist_ok=True)
            (run / name).rename(earlier / name)
    if moved := sorted({name.parts[0] for name in names} - {REPORT}):
        say(f"What this replaces in {', '.join(moved)} is kept in {earlier}.")
