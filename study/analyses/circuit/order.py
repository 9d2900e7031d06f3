"""The parts of `circuit` that explain β: the heads' kernels, and the refits that test them."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.fitting.cognitive.changes import leak_of_answers
from beliefprobe.fitting.likelihood.refits import leak_estimate
from beliefprobe.study.analyses.intervene.refit import new_games, played
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.tables import Tables, records
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.counterfactuals import recoloured
from beliefprobe.tasks.episodes import MIN_TESTED

from . import CircuitOptions

if TYPE_CHECKING:
    from beliefprobe.experiments.circuits.kernels import Direct
    from beliefprobe.experiments.seat import Seat


class Order(NamedTuple):
    found: dict[str, Any]  # fields of the result
    tables: Tables


def order_effects(run: Run, player: "Seat", options: CircuitOptions, inside: Any) -> Order:
    """`inside` has the indices of the circuit's parts, or is None if there is no circuit."""
    from beliefprobe.experiments.circuits.kernels import Direct

    direct = Direct.of(
        player, run.history, options.flips, seed=run.seed(options.seed), progress=progress
    )
    kernels, whole = direct.by_lag()
    if len(whole) < 2:
        why = "Too few answers follow a flip by more than a round to give the heads' kernels."
        return Order({"kernels": None, "refits": None, "no_refits": why}, {})
    size, tilts = direct.kernel(direct.rows.effect.to_numpy()).size(), _tilts(run, direct)
    judged = inside is not None and run.settings.games >= MIN_TESTED and size.low * size.high > 0
    if not judged:
        tilts["favours"] = None
    named = tilts.sort_values("tilt", key=np.abs, ascending=False).drop(columns="favours")
    found: dict[str, Any] = {
        x: records(named[tilts.favours[named.index] == x]) for x in ("late", "early")
    }
    miss = (whole["sum"] - whole.value).abs().max() / max(whole.value.abs().max(), 1e-12)
    found |= {"effects": len(direct.rows), "miss": miss, "judged": bool(judged)}

    refits, reason = None, _obstacle(run, player, options, inside)
    if not reason:
        refits = _refits(run, player, options, direct, tilts, inside)
        reason = None if refits else "The new games give no β even with nothing removed."
    tables = {"kernels": kernels, "behavioural": whole, "tilts": tilts}
    return Order({"kernels": found, "refits": refits, "no_refits": reason}, tables)


def _tilts(run: Run, direct: "Direct") -> pd.DataFrame:
    """With each head's `attention`, which is its privilege for the last round over the first."""
    from beliefprobe import probes

    site, layers = run.task.answer_site, run.manifest.subject.attention_layers
    rows, paid = run.readouts(site), (run.attention(site, layer) for layer in layers)
    lengths, games = rows["round"].to_numpy(), rows.game.to_numpy()
    first = probes.privilege(paid, lengths, games, seed=direct.seed).ranking
    late = {"attention": -first.value, "attention_low": -first.high, "attention_high": -first.low}
    return direct.tilts().merge(first[["layer", "head"]].assign(**late), how="left")


def _obstacle(run: Run, player: "Seat", options: CircuitOptions, inside: Any) -> str | None:
    reasons = {
        "There is no circuit to test.": inside is None,
        "This task's ideal observer has no β.": not run.fitted.memory,
        "--games is 0.": not options.games,
        "The two colours differ in their number of tokens. Use a wording in which they do not.": (
            not player.aligned
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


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
    sets = {x: list(kernels.to_remove(tilts, x)) for x in ("late", "early")}
    masks = {"outside": ~tilts.index.isin([0, *inside])}
    masks |= {name: tilts.index.isin(heads) for name, heads in sets.items() if heads}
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
    before, *after = run_all("Refitting", jobs)
    if before is None:
        return None

    def less(one: Any, other: Any) -> Any:
        if one is None or other is None:
            return None
        return leak_estimate((change := one - other)[0], change[1:], limit=2)

    removals = [
        {"removed": name, "heads": records(tilts.loc[sets.get(name, []), ["layer", "head"]])}
        | {"beta": less(own, 0), "change": less(own, before)}
        | {"predicted": less(due, before), "surprise": less(own, due)}
        for name, own, due in zip(masks, after, after[len(masks) :], strict=False)
    ]
    return {"games": options.games, "beta": less(before, 0), "removals": removals}
