"""The headline figures of any finished folder, a row for each."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from beliefprobe.study.claims import ladder
from beliefprobe.study.folder import Run
from beliefprobe.study.kernels import KERNELS
from beliefprobe.study.records import Experiment, is_experiment

Row = dict[str, Any]
_FITTED = ("success", "beta", "kappa_s", "kappa_f", "log_theta")


def measures(folder: Path) -> list[Row]:
    """measure, value, low, high and verdict."""
    if is_experiment(folder):
        return list(_of_experiment(Experiment.open(folder).results.summary))
    return list(_of_games(Run.open(folder).require_complete()))


def _of_games(run: Run) -> Iterator[Row]:
    yield _row("games", run.settings.games)
    yield _row("stored_share_of_layers", len(run.manifest.layers) / run.manifest.subject.layers)
    if not run.analysis("fit"):
        return
    for name, claim in ladder(run).items():
        yield _row(name, *claim.estimate or [None]) | {"verdict": claim.verdict}
    for name in _FITTED:
        yield _row(name, run.fit[name], *run.fit[f"{name}_interval"] or ())
    for best in probes.summary["best"] if (probes := run.analysis("probe")) else ():
        name = f"{best['site']}.{best['target']}"
        yield _row(f"r2.{name}", best["r2"], best["low"], best["high"])
        if best["low"] > 0:  # The best of layers that hold nothing is no place.
            yield _row(f"depth.{name}", run.manifest.depth(best["layer"]))
    if kernel := run.analysis("kernel"):
        for name in KERNELS:
            if found := kernel.summary[name]:
                yield _row(f"leak.{name}", found["leak"], *found["leak_interval"] or ())


def _of_experiment(summary: Row) -> Iterator[Row]:
    found = summary.get("overall") or summary.get("effects") or {}
    contrasts = {f"{x['contrast']}.{x['measure']}": x for x in summary.get("contrasts") or ()}
    for name, x in (found | contrasts).items():
        yield _row(name, x["value"], x["low"], x["high"])


def _row(
    name: str, value: float | None, low: float | None = None, high: float | None = None
) -> Row:
    return {"measure": name, "value": value, "low": low, "high": high, "verdict": None}
