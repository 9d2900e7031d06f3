"""The parts of `circuit` that explain β: the heads' kernels, and the refits that test them."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.fitting.cognitive.changes import leak_of_answers
from beliefprobe.fitting.likelihood.refits import leak_estimate
from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.intervene.refit import new_games, played
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.tables import Tables, records
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.counterfactuals import recoloured

from . import CircuitOptions

if TYPE_CHECKING:
    from beliefprobe.experiments.circuits.kernels import Direct
    from beliefprobe.experiments.seat import Seat

_PRIVILEGES = {"first": "attention_early", "last": "attention_late"}


class Order(NamedTuple):
    found: dict[str, Any]  # fields of the result
    tables: Tables


def order_effects(run: Run, player: "Seat", options: CircuitOptions, inside: Any) -> Order:
    """`inside` has the indices of the circuit's parts, or is None if there is no circuit."""
    from beliefprobe.experiments.circuits.kernels import Direct

    games = run.history.take(np.arange(run.settings.games)[: 3 * options.pairs])
    direct = Direct.of(player, games, options.flips, seed=run.seed(options.seed), progress=progress)
    kernels, whole = direct.by_lag()
    if len(whole) < 2:
        why = "Too few answers follow a flip by a round or more to give the heads' kernels."
        return Order({"kernels": None, "refits": None, "no_refits": why}, {})
    size, tilts = direct.kernel(direct.rows.effect.to_numpy()).size(), _tilts(run, direct)
    judged = bool(
        inside is not None and size.low * size.high > 0 and direct.rows["round"].max() > 2
    )
    miss = (whole["sum"] - whole.value).abs().max() / max(whole.value.abs().max(), 1e-12)
    found: dict[str, Any] = {"effects": len(direct.rows), "miss": miss, "judged": judged}
    for rounds in ("late", "early"):
        tilts[f"favours_{rounds}"] &= judged
        named = tilts[tilts[f"favours_{rounds}"]]
        found[rounds] = records(named.sort_values(rounds, key=np.abs, ascending=False))

    refits, reason = None, _why_no_refits(run, options, inside)
    if not (reason or (refits := _refits(run, player, options, direct, tilts, inside))):
        reason = "The new games give no β even with nothing removed. Try more --games."
    tables = {"kernels": kernels, "behavioural": whole, "tilts": tilts}
    return Order({"kernels": found, "refits": refits, "no_refits": reason}, tables)


def _tilts(run: Run, direct: "Direct") -> pd.DataFrame:
    """With each head's privilege for the first and the last round, if the run stored attention."""
    from beliefprobe import probes

    site, layers = run.task.answer_site, run.manifest.subject.attention_layers
    if not layers:
        return direct.tilts().assign(**dict.fromkeys(_PRIVILEGES.values(), np.nan))
    rows, paid = run.readouts(site), (run.attention(site, layer) for layer in layers)
    heads = probes.privilege(paid, rows["round"].to_numpy(), rows.game.to_numpy()).ranking
    privileges = heads[["layer", "head", *_PRIVILEGES]].rename(columns=_PRIVILEGES)
    return direct.tilts().merge(privileges, how="left")


def _why_no_refits(run: Run, options: CircuitOptions, inside: Any) -> str | None:
    if inside is None:
        return "There is no circuit to test."
    if not run.fitted.memory:
        return "This task's ideal observer has no β."
    return None if options.games else "--games is 0."


def _refits(
    run: Run,
    player: "Seat",
    options: CircuitOptions,
    direct: "Direct",
    tilts: pd.DataFrame,
    inside: Any,
) -> dict[str, Any] | None:
    from beliefprobe.experiments.circuits import kernels, removal

    seed, fit = direct.seed, run.fitted
    real = played(player, new_games(run, options.games, seed))
    other = recoloured(real, seed=seed)
    sets = kernels.to_remove(tilts)
    masks = {"outside": ~tilts.index.isin([0, *inside])}
    masks |= {name: tilts.index.isin(heads) for name, heads in sets.items()}
    how: dict[str, Any] = {"progress": progress, "batch_size": options.batch_size}
    observed = removal.answers_without(player, real, other, list(masks.values()), **how)
    predicted = [removal.predicted_without(real, other, direct, x) for x in masks.values()]
    refit = partial(
        leak_of_answers,
        game=run.settings.game,
        memory=fit.memory,
        saturating=fit.saturating,
        seed=seed,
        floor=fit.floor,
    )
    jobs = [partial(refit, games) for games in (real, *observed, *predicted)]
    before, *betas = run_all("Refitting", jobs)
    if before is None:
        return None
    removals = [
        {
            "removed": name,
            "heads": records(tilts.loc[sets.get(name, []), ["layer", "head"]]),
            "beta": _beta(seen),
            "change": _difference(seen, before),
            "predicted": _difference(due, before),
            "surprise": _difference(seen, due),
        }
        for name, seen, due in zip(masks, betas[: len(masks)], betas[len(masks) :], strict=True)
    ]
    return {"games": options.games, "beta": _beta(before), "removals": removals}


def _beta(samples: np.ndarray | None) -> Estimate | None:
    return None if samples is None else leak_estimate(samples[0], samples[1:])


def _difference(one: np.ndarray | None, other: np.ndarray | None) -> Estimate | None:
    """The two were refitted to the same resamples."""
    if one is None or other is None:
        return None
    return leak_estimate(one[0] - other[0], one[1:] - other[1:], limit=2)
