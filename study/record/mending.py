"""Set aside what is damaged in a run, so that `play` and `controls` record it again."""

from pathlib import Path

from beliefprobe.study.common.progress import say
from beliefprobe.study.store.earlier import REPORT, outdate, set_aside
from beliefprobe.study.store.run import SHARDED_CONTROLS, Run
from beliefprobe.study.store.stored import analysis_folders, provenance_of


def mend(run: Run, games: int) -> None:
    """Make the run ready to hold so many games. The caller holds the lock.

    Its analyses describe the games that it had then, so they go before any more are played.
    """
    damaged = run.shards.damaged(thorough=True)
    kept = run.without(damaged).finished
    if damaged or len(kept) < games:
        # A game that is played again can turn out otherwise, and then its controls would not match.
        parts = [run.part(name).shards for name in SHARDED_CONTROLS]
        orphans = [path for shards in parts for path in shards.beyond(kept)]
        described = [*analysis_folders(run.path), run.attended.path, run.path / REPORT]
        _tell(damaged)
        set_aside(run.path, [*described, *orphans, *damaged])
    mend_controls(run, thorough=True)


def damaged_controls(run: Run, *, thorough: bool) -> list[Path]:
    parts = [run.part(name).shards for name in SHARDED_CONTROLS]
    shards = [path for part in parts for path in part.damaged(thorough=thorough)]
    return [*shards, *run.attended.damaged()]


def mend_controls(run: Run, *, thorough: bool) -> None:
    """The caller holds the lock."""
    if damaged := damaged_controls(run, thorough=thorough):
        _tell(damaged)
        # Without checksums, a probe may have read the damage.
        outdate(run.path, [*filter(_read_controls, analysis_folders(run.path)), *damaged])


def _read_controls(analysis: Path) -> bool:
    return any("controls" in x.inputs for x in provenance_of(analysis).parts.values())


def _tell(damaged: list[Path]) -> None:
    for path in damaged:
        say(f"{path} is damaged, and will be recorded again.")
