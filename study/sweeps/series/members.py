"""From what the user names to the members of a series, in their order."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from beliefprobe.errors import InputError
from beliefprobe.study.store.manifest import MANIFEST
from beliefprobe.study.store.models import name_of, pinned
from beliefprobe.study.store.naming import short_names
from beliefprobe.study.store.organisms import CHECKPOINTS, step_of, steps_of
from beliefprobe.study.store.run import Run
from beliefprobe.study.sweeps.sweep import GRID, last_grid

MOST = 1000
_STEP = re.compile(r"(?:@.*step|[/\\](?:step|checkpoint))[-_]?(\d+)[^/\\]*$")


class Member(NamedTuple):
    name: str  # in tables and figures
    step: int | None  # None for all, unless they are steps of one training
    model: str
    run: Run | None  # if it has been played already


def members_of(sources: Sequence[Any], seed: int | None) -> list[Member]:
    """By step, if their cards or names show them to be of one training, and else as given."""
    found = [x for source in sources for x in _expanded(source, seed)]
    names = [x.settings.model if isinstance(x, Run) else name_of(x) for x in found]
    if not 2 <= len(found) <= MOST:
        raise InputError(
            f"A series needs from 2 to {MOST:,} members, not {len(found):,}. An organism has "
            "several only if it was trained with --checkpoints."
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"{twice[0]} is in this series twice. Of a sweep, choose one --seed, or name the run "
            "folders of one prompt and setting."
        )
    trainings, steps = zip(*map(_step, names), strict=True)
    by_step = len(set(trainings)) == 1 and None not in steps and len(set(steps)) == len(steps)
    members = [
        Member(f"step {step}" if by_step else short, step if by_step else None, *_source(x, name))
        for x, name, short, step in zip(found, names, short_names(names), steps, strict=True)
    ]
    return sorted(members, key=lambda member: member.step or 0)


def _source(found: Run | str, name: str) -> tuple[str, Run | None]:
    if isinstance(found, Run):
        return pinned(name, found.manifest.subject.revision), found
    return name, None


def _step(model: str) -> tuple[str, int | None]:
    """The training that a model comes from, and how far that had got."""
    if (step := step_of(folder := Path(model))) is not None:
        return str(folder.parents[1] if folder.parent.name == CHECKPOINTS else folder), step
    found = _STEP.search(model)
    return (model[: found.start()], int(found[1])) if found else (model, None)


def _expanded(source: Any, seed: int | None) -> Iterator[Run | str]:
    if not isinstance(source, str | Path | Run):
        raise InputError("The members of a series are names, folders or runs. Save a model first.")
    if isinstance(source, Run) or Path(source, MANIFEST).is_file():
        yield Run.open(source).require_complete().require_direct()
    elif Path(source, GRID).is_file():
        for job in last_grid(Path(source)):
            if job.experiment in ("run", "play") and seed in (None, job.labels["seed"]):
                yield from _expanded(Run.open(Path(source, job.name)), seed)
    else:
        yield from map(str, steps_of(Path(source)).values() or [source])
