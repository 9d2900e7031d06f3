"""`transfer`: does a probe fitted in one layer, round, site or wording work in another?"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.choosing import one_of, several_of
from beliefprobe.study.folder import Run
from beliefprobe.study.probing import HEADLINE, best_layer
from beliefprobe.study.progress import counted, progress
from beliefprobe.study.results import updating
from beliefprobe.study.tables import Analysis, records, stacked
from beliefprobe.tasks.buttons.targets import TARGETS, Site

if TYPE_CHECKING:
    from beliefprobe.probes import Sample

AXES = ("layers", "rounds", "sites", "wordings")
_MIN_GAMES = 30  # in a round that gets a probe of its own


def transfer(
    run: str | Path | Run,
    *others: str | Path | Run,
    across: Sequence[str] | None = None,
    site: Site = HEADLINE[0],
    target: str = HEADLINE[1],
    layer: int | None = None,
    device: str = "auto",
    seed: int | None = None,
) -> dict[str, Any]:
    """Transfer matrices, stored in the first run. `others` are the same model in other wordings.

    What a matrix does not vary is `site`, `target` and `layer`, by default the best for h. Every
    run's targets are those of the first run's fit, so that the probes look for the same thing.
    """
    runs = [Run.open(each).require_complete() for each in (run, *others)]
    axes = several_of("axis", across or (AXES if others else AXES[:-1]), AXES)
    first, seed = runs[0], runs[0].seed(seed)
    first.sites([site])
    one_of("target", target, TARGETS)
    _check_wordings(runs, wanted="wordings" in axes)
    fit_if_absent(first)
    from beliefprobe import probes

    held = {"site": site, "target": target, "layer": best_layer(first, layer, device=device)}
    matrices = {}
    with progress("Transfer", len(axes)) as advance:
        for axis in counted(axes, advance):
            samples = {str(name): x for name, x in _samples(axis, runs, **held).items()}
            matrices[axis] = probes.transfer(samples, device=device, seed=seed).assign(**held)
    table = stacked("across", matrices).assign(seed=seed)
    with updating(first.path):
        if stored := first.analysis("transfer"):
            old = stored.tables["matrices"]
            table = pd.concat([old[~old.across.isin(axes)], table], ignore_index=True)
        by_axis = {
            axis: records(rows.drop(columns="across")) for axis, rows in table.groupby("across")
        }
        summary = {"beta": first.fit["beta"], "matrices": by_axis}
        first.store("transfer", Analysis(summary, {"matrices": table}))
    return summary


def _check_wordings(runs: Sequence[Run], *, wanted: bool) -> None:
    if wanted != (len(runs) > 1):
        raise InputError("Give further runs for a transfer across wordings, and only for that.")
    for run in runs[1:]:
        if run.manifest.subject.model_differences(runs[0].manifest.subject):
            raise InputError(f"{run.path} has other weights, config or dtype than {runs[0].path}.")
        if run.settings.game != runs[0].settings.game:
            raise InputError(f"{run.path} has other game settings than {runs[0].path}.")
    if len({(run.manifest.prompt_hash, run.manifest.subject.chat) for run in runs}) < len(runs):
        raise InputError("Two of these runs have the same wording.")


def _samples(axis: str, runs: Sequence[Run], **held: Any) -> "dict[Any, Sample]":
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.probes import Sample
    from beliefprobe.probes.design import FIRST_ROUND, TooFewGamesError

    first = runs[0]

    def sample(run: Run = first, site: Site = held["site"], layer: int = held["layer"]) -> Sample:
        latents = Latents(run.history, run.settings.game, first.agent, site)
        return latents.sample(partial(run.activations, site, layer), held["target"])

    if axis == "layers":
        return {i: sample(layer=i) for i in first.manifest.layers}
    if axis == "sites":
        return {site: sample(site=site) for site in first.sites()}
    if axis == "wordings":
        return {run.path: sample(run) for run in runs}
    read, y, games, rounds = sample()
    x, (distinct, counts) = read(), np.unique(rounds, return_counts=True)
    if not len(kept := distinct[(distinct >= FIRST_ROUND) & (counts >= _MIN_GAMES)]):
        raise TooFewGamesError(f"A transfer across rounds needs {_MIN_GAMES} games in a round.")
    return {t: Sample(*(part[rounds == t] for part in (x, y, games))) for t in kept}
