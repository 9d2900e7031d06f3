"""`contest`: what each of two latents explains beyond the other."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.stats.bootstrap import estimate
from beliefprobe.study.analysis import Analysis, Pictures
from beliefprobe.study.common import limits
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.episodes import MIN_TESTED, NoPairsError

from . import ContestOptions
from .result import Contested, Judged, Used
from .text import describe_contest

if TYPE_CHECKING:
    from beliefprobe.experiments.contest import Parts, Rivals


class Contest(Analysis[ContestOptions, Contested]):
    """It is held at the site of the answer. A run stores its latest contest."""

    place = 62
    writes_report = True

    def prepare(self, run: Run, options: ContestOptions) -> ContestOptions:
        if not len(set(options.latents)) == len(options.latents) == 2:
            raise InputError("Give two different latents: --latent A --latent B.")
        limits.check_count("pairs", options.pairs, MIN_TESTED, limits.GAMES)
        layer = None if options.layer is None else run.layer(options.layer)
        return options.but(layer=layer)

    def inputs(self, run: Run, options: ContestOptions) -> dict[str, Any]:
        return {"controls": run.control_checksums()}

    def compute(self, run: Run, options: ContestOptions) -> Contested:
        from beliefprobe.experiments.contest import Rivals

        site, names = run.task.answer_site, options.latents
        rivals = Rivals(run.latents(site), names, seed=run.seed(options.seed))
        with progress("Contest", len(run.manifest.layers)) as advance:
            parts = {
                i: rivals.parts(run.activations(site, i))
                for i in counted(run.manifest.layers, advance)
            }
        # The choice favours neither latent. A patch of the last layer would prove nothing.
        early = [i for i in parts if i < run.manifest.subject.layers - 1] or list(parts)
        layer = (
            max(early, key=lambda i: parts[i].together[0])
            if options.layer is None
            else options.layer
        )
        other = run.control("untrained")
        untrained = rivals.parts(other.activations(site, layer)) if other else None
        held = Judged(**_judged(parts[layer], parts[layer].winner(untrained), names))
        used = unpatched = None
        try:
            used = _used(run, options, rivals, layer)
        except NoPairsError as reason:
            unpatched = str(reason)
        winners = {x.winner for x in (held, used) if x and x.winner}
        rows = [
            {"layer": i, "part": name, **_estimate(x)._asdict()}
            for i, found in parts.items()
            for name, x in zip([*names, "together"], found, strict=True)
        ]
        return Contested(
            latents=names,
            winner=winners.pop() if len(winners) == 1 else None,
            site=site,
            layer=layer,
            held=held,
            used=used,
            unpatched=unpatched,
            controlled=other is not None,
            tables={"layers": pd.DataFrame(rows)},
        )

    def sentences(self, result: Contested) -> Iterator[str]:
        return describe_contest(result)

    def figures(self, result: Contested, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)

    def measures(self, result: Contested, run: Run) -> dict[str, Estimate | None]:
        both = result.held.first, result.held.second
        return {f"only.{name}": x for name, x in zip(result.latents, both, strict=True)}


def _used(run: Run, options: ContestOptions, rivals: "Rivals", layer: int) -> Used:
    """Both latents' directions are patched, in the pairs for which they disagree most."""
    from beliefprobe.experiments import contest, patching
    from beliefprobe.experiments.expectations import readout_change
    from beliefprobe.probes.directions import Subspace

    if not options.patch or run.settings.reasoning:
        raise NoPairsError(
            "A run with reasoning has none." if options.patch else "None were asked for."
        )
    if layer == run.manifest.subject.layers - 1:
        raise NoPairsError("A patch of the last layer would prove nothing.")
    (training, held_out), task, seed = run.halves, run.task, run.seed(options.seed)
    if len(held_out.games) < MIN_TESTED:
        raise NoPairsError(f"They need a run of {2 * MIN_TESTED} games.")
    player = seat(run, reload(run, options), batch_size=options.batch_size)
    how = {"lag": task.game.max_rounds - 1, "swap": not player.aligned, "seed": seed}
    pool = run.task.pairs(held_out, 2 * options.pairs, **how)
    expected = [readout_change(run.belief, pool, name, training) for name in options.latents]
    chosen = np.sort(np.argsort(-contest.disagreement(*expected))[: options.pairs])

    cell = patching.Cell(task.answer_site, layer, "subspace")
    directions = rivals.directions(run.activations(*cell[:2]), training.games)
    subspaces = {cell[:2]: Subspace(directions, np.empty(0), np.nan)}
    found = patching.patch_cells(player, pool.take(chosen), subspaces, [cell], seed=seed)
    moved = np.array([x.logits for part in found for x in part if x.patch == cell.patch])
    parts, winner = contest.follows(moved, [x[chosen] for x in expected], seed=seed)
    return Used(pairs=len(chosen), **_judged(parts, winner, options.latents))


def _estimate(samples: np.ndarray) -> Estimate:
    return estimate(samples[0], samples[1:])


def _judged(parts: "Parts", winner: int | None, names: Sequence[str]) -> dict[str, Any]:
    shares = {key: _estimate(x) for key, x in parts._asdict().items()}
    return shares | {"winner": None if winner is None else names[winner]}
