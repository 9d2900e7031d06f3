"""The analyses that are stored in a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from beliefprobe.study.progress import say
from beliefprobe.study.storage import LOCK, contents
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


@contextmanager
def updating(run: Path) -> Iterator[None]:
    """Hold this while reading an analysis in order to add to it. It is held only briefly, and
    others wait for it: a command that has finished its work must not be turned away."""
    with FileLock(run.resolve() / f"{LOCK}-results", is_singleton=True):
        yield


def set_aside(run: Path) -> None:
    """Analyses describe the games that the run had then, so they go before any more are played."""
    with updating(run):
        stale = [x for x in contents(run) if x.is_dir() and x.name.partition("-")[0] in ANALYSES]
        stale += [x for x in (run / "report.html", run / "controls/attention") if x.exists()]
        if stale:
            folder = next(x for i in count(1) if not (x := run / "earlier" / str(i)).exists())
            folder.mkdir(parents=True)
            for path in stale:
                path.rename(folder / path.name)
            say(f"The analyses of the earlier games are now in {folder}.")


def subject_of(switching: Analysis) -> dict[str, Any]:
    """A run has one."""
    return next(iter(switching.summary["subjects"].values()))
