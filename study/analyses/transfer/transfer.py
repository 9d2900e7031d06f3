"""`transfer`: a matrix for each axis, of the condition fitted in against that tested in."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.probe.probe import best_layer
from beliefprobe.study.analysis import Addition, Analysis, Pictures, Result
from beliefprobe.study.common.choosing import several_of
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.common.record import Record
from beliefprobe.study.common.tables import merged, records, stacked
from beliefprobe.study.common.text import number
from beliefprobe.study.store.naming import public_names
from beliefprobe.study.store.run import Run

from . import TransferOptions

if TYPE_CHECKING:
    from beliefprobe.probes import Sample

AXES = ("layers", "rounds", "sites", "wordings")
_MIN_GAMES = 30  # in a round that gets a probe of its own


class Transferred(Record):
    train: str
    test: str
    r: Estimate
    site: str
    target: str
    layer: int


class Matrices(Result):
    folder = "transfer"
    matrices: dict[str, list[Transferred]]  # by axis


class Transfer(Analysis[TransferOptions, Matrices]):
    """The result is stored in the first run. What a matrix does not vary is `site`, `target` and
    `layer`. Every run's targets are those of the first run's fit, so that the probes look for the
    same thing."""

    place = 45

    def prepare(self, run: Run, options: TransferOptions) -> TransferOptions:
        others = [Run.open(other).require_complete() for other in options.others]
        axes = several_of("axis", options.across or (AXES if others else AXES[:-1]), AXES)
        [site] = run.sites([options.site or run.task.answer_site])
        run.target(options.target)
        if "sites" in axes and any(map(run.task.forks, run.sites())):
            if options.across:
                raise InputError(
                    "In this task the sites have different targets, so none transfers."
                )
            axes.remove("sites")
        _check_wordings([run, *others], wanted="wordings" in axes)
        layer = best_layer(run, options.layer, device=options.device)
        return options.but(others=others, across=axes, site=site, layer=layer)

    def inputs(self, run: Run, options: TransferOptions) -> dict[str, Any]:
        others = [[str(x.path), x.fingerprint] for x in (run, *options.others)]
        return {"layer": options.layer, "runs": others if options.others else []}

    def parts(self, options: TransferOptions) -> list[str]:
        return options.across or []

    def compute(self, run: Run, options: TransferOptions) -> Addition[Matrices]:
        from beliefprobe import probes

        held = {"site": options.site, "target": options.target, "layer": options.layer}
        found, seed, axes = {}, run.seed(options.seed), self.parts(options)
        with progress("Transfer", len(axes)) as advance:
            for axis in counted(axes, advance):
                samples = _samples(axis, [run, *options.others], **held)
                named = {str(name): sample for name, sample in samples.items()}
                found[axis] = probes.transfer(named, device=options.device, seed=seed).assign(
                    **held
                )
        new = {"matrices": stacked("across", found).assign(seed=seed)}

        def join(stored: Matrices | None) -> Matrices:
            tables = merged(stored.tables, new, ["across"]) if stored else new
            by_axis = tables["matrices"].groupby("across")
            matrices = {axis: records(rows.drop(columns="across")) for axis, rows in by_axis}
            values = {"beta": run.fit["beta"], "matrices": matrices, "tables": tables}
            return Matrices.model_validate(values)

        return join

    def read(self, run: Run) -> Matrices | None:
        """Wordings are stored under the paths of their runs, which a page must not show."""
        if (result := Matrices.of(run)) and (rows := result.matrices.get("wordings")):
            paths = list(dict.fromkeys(row.train for row in rows))
            names = dict(zip(paths, public_names(paths), strict=True))
            for row in rows:
                row.train, row.test = names[row.train], names[row.test]
        return result

    def sentences(self, result: Matrices) -> Iterator[str]:
        for axis, rows in result.matrices.items():
            first, names = rows[0], dict.fromkeys(row.train for row in rows)
            held = {"sites": f"the {first.site} token", "layers": f"layer {first.layer}"}
            place = " in ".join(words for name, words in held.items() if name != axis)
            same = [x.r.value for x in rows if x.train == x.test]
            other = [x.r.value for x in rows if x.train != x.test]
            elsewhere = f", and {_spread(other)} in the others" if other else ""
            numbered = "; ".join(f"{i} is {name}" for i, name in enumerate(names, 1))
            key = f" In the figure, {numbered}." if axis == "wordings" else ""
            yield (
                f"Across {axis}, for {first.target} at {place}: a probe correlates {_spread(same)} "
                f"in its own condition{elsewhere}.{key}"
            )

    def figures(self, result: Matrices, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result.tables["matrices"])


def _spread(values: Sequence[float]) -> str:
    low, high = number(min(values)), number(max(values))
    return low if low == high else f"from {low} to {high}"


def _check_wordings(runs: Sequence[Run], *, wanted: bool) -> None:
    if wanted != (len(runs) > 1):
        raise InputError("Give further runs for a transfer across wordings, and only for that.")
    for run in runs[1:]:
        if run.manifest.subject.model_differences(runs[0].manifest.subject):
            raise InputError(f"{run.path} has other weights, config or dtype than {runs[0].path}.")
        if (run.settings.task, run.settings.game) != (runs[0].settings.task, runs[0].settings.game):
            raise InputError(
                f"{run.path} has another task or other game settings than {runs[0].path}."
            )
    if len({(run.manifest.prompt_hash, run.manifest.subject.chat) for run in runs}) < len(runs):
        raise InputError("Two of these runs have the same wording.")


def _samples(axis: str, runs: Sequence[Run], **held: Any) -> "dict[Any, Sample]":
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.probes import Sample
    from beliefprobe.probes.design import FIRST_ROUND, TooFewGamesError

    first = runs[0]

    def sample(run: Run = first, site: str = held["site"], layer: int = held["layer"]) -> Sample:
        latents = Latents(first.belief, run.history, site)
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
