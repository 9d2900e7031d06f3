"""The analyses that are stored in a folder, and earlier/, which keeps whatever is replaced."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from beliefprobe.study.progress import say
from beliefprobe.study.storage import LOCK, contents, staged
from beliefprobe.study.tables import Analysis

# These are out of date once a refit has moved β.
ON_THE_FIT = (
    "probe",
    "kernel",
    "transfer",
    "patch",
    "interventions",
    "trace",
    "compare",
    "switching",
)
ANALYSES = ("fit", "privilege", *ON_THE_FIT)
REPORT = "report.html"
_unreported: ContextVar[list[Path]] = ContextVar("unreported")


def is_read_only(folder: Path) -> bool:
    return not os.access(folder, os.W_OK)


@contextmanager
def updating(run: Path) -> Iterator[None]:
    """Hold this while reading an analysis in order to add to it. It is held only briefly, and
    others wait for it: a command that has finished its work must not be turned away."""
    lock = run.resolve() / f"{LOCK}-results"
    with nullcontext() if is_read_only(run) else FileLock(lock, is_singleton=True):
        yield


def store(folder: Path, analysis: Analysis, *, outdating: Sequence[Path] = ()) -> None:
    """Write one analysis's folder. If that changes it, the old one goes to earlier/, and so do the
    report and the other folders that it is `outdating`."""
    files, run = analysis.files(), folder.parent
    with updating(run):
        if files != {x.name: x.is_file() and x.read_bytes() for x in contents(folder)}:
            with staged(folder, files):
                outdate(run, [folder, *outdating])


def outdate(run: Path, paths: Sequence[Path] = ()) -> None:
    """Call it before the run changes, so that no report is older than its run even after a kill."""
    with updating(run):
        if (run / REPORT).exists():
            _unreported.get([]).append(run)
        set_aside(run, [*paths, run / REPORT])


@contextmanager
def outdated_reports() -> Iterator[list[Path]]:
    """The folders whose report is set aside by `outdate` within this block."""
    folders: list[Path] = []
    token = _unreported.set(folders)
    try:
        yield folders
    finally:
        _unreported.reset(token)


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


def analysis_folders(run: Path, names: Sequence[str] = ANALYSES) -> list[Path]:
    return [x for x in contents(run) if x.is_dir() and x.name.partition("-")[0] in names]


def subject_of(switching: Analysis) -> dict[str, Any]:
    """A run has one."""
    return next(iter(switching.summary["subjects"].values()))
