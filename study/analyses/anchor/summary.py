"""From what `anchor` stored for each item to its tables and JSON."""

from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments import anchor_effects
from beliefprobe.fitting.positions import curves
from beliefprobe.fitting.positions.curves import MIN_ITEMS
from beliefprobe.fitting.positions.items import over_items
from beliefprobe.study.analyses.privilege.forms import TOP_HEADS, in_forms, read_attended
from beliefprobe.study.common.tables import Tables, joined, keyed, records, where
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.parts import Parts
from beliefprobe.tasks.anchoring.designs import Plan

from .result import Anchored

ATTENDED_ITEMS = 100  # The first so many give the attention, which is held in memory.
CURVED = ("shift", "index")  # the measures to which position curves are fitted
_RESULTS = ["overall", "positions", "contrasts", "checks", "recall", "curves"]
_RESULTS += ["forms", "attention", "edits", "probe"]


def analyse(
    stored: Experiment, localised: tuple[Parts, Parts] | None, scale: float | None
) -> Anchored:
    """`localised` holds the parts of the edits and the probe, if they were asked for."""
    plan, items = Plan.parse(stored.settings.plan), stored.stage("items")
    anchors, samples = (items.table(name, "item") for name in ("anchors", "samples"))
    anchors.insert(1, "question", [item.question for item in plan.items])
    reached = anchors[["low_percentile", "high_percentile"]].mean()
    summary: dict[str, Any] = {
        "run": str(stored.path),
        "model": stored.settings.model,
        "items": len(plan.items),
        "designs": list(plan.designs),
        "comparison": plan.comparison,
        "unusable": int((~anchors.usable).sum()),
        "calibrated": int(anchors.calibrated.sum()) if plan.calibrated else None,
        "percentiles": None if reached.isna().any() else reached.tolist(),
        "unmatched": int((~anchors.matched).sum()),
        "with_background": sum(bool(item.background) for item in plan.items),
        "samples": len(samples),
        "unread": int(samples.value.isna().sum()),
        "seed": plan.seed,
    } | dict.fromkeys(_RESULTS)
    if not anchors.usable.any():
        return Anchored.model_validate(summary | {"tables": {"anchors": anchors}})
    found, tables = _behaviour(items, plan, anchors[anchors.usable])
    summary, tables = summary | found, tables | {"anchors": anchors}
    if stored.manifest.subject.attention_layers:
        more, attention = _attention(stored, plan, scale)
        summary, tables = summary | more, tables | attention
    if localised:
        tables |= anchor_effects.of_edits(localised[0].table("edits", "item"), plan.seed)
        summary["edits"] = records(tables["edits"])
    if localised and (probe := localised[1]).done:
        tables["probe"] = probe.read(0, "layers")
        [summary["probe"]] = records(probe.read(0, "best"))
    return Anchored.model_validate(summary | {"tables": tables})


def _behaviour(items: Parts, plan: Plan, anchors: pd.DataFrame) -> tuple[dict[str, Any], Tables]:
    each = {
        i: anchor_effects.of_item(
            items.read(i, "answers"), items.read(i, "samples"), (low, high), plan.items[i].truth
        )
        for i, low, high in zip(anchors["item"], anchors.low, anchors.high, strict=True)
    }
    tables = {f"item_{name}": table for name, table in joined("item", each).items()}
    tables |= anchor_effects.over_all(tables["item_effects"], tables["item_checks"], plan)
    tables["recall"] = over_items(items.table("recall", "item"), ["load"], seed=plan.seed)
    fitted, curve_tables = _curves(tables["item_effects"], plan.seed)
    summary = {
        "overall": keyed(tables["overall"], "measure"),
        "positions": records(where(tables["conditions"], design="positions")),
        "contrasts": records(tables["contrasts"]),
        "checks": keyed(tables["checks"], "check"),
        "recall": records(tables["recall"]),
        "curves": fitted,
    }
    return summary, tables | curve_tables


def profiles(effects: pd.DataFrame, measure: str) -> np.ndarray:
    """(item, position), of the items that have them all."""
    rows = effects[(effects.design == "positions") & (effects.measure == measure)]
    return rows.pivot_table("value", "item", "position", dropna=False).dropna().to_numpy()


def attending_heads(stored: Experiment) -> pd.DataFrame:
    """layer, head, received, uniform: by the answer token's attention to the number, most first."""
    parts, layers = stored.stage("items"), stored.manifest.subject.attention_layers
    items = parts.done[:ATTENDED_ITEMS]
    received, uniform = (
        np.mean([parts.arrays(i)[f"raw.answer.{kind}"][..., -1].mean(1) for i in items], 0)
        for kind in ("received", "uniform")
    )
    layer, head = np.indices(received.shape).reshape(2, -1)
    columns = {"layer": np.take(layers, layer), "head": head}
    table = pd.DataFrame(columns | {"received": received.ravel(), "uniform": uniform[layer]})
    return table.sort_values("received", ascending=False, kind="stable", ignore_index=True)


def _curves(effects: pd.DataFrame, seed: int) -> tuple[dict[str, Any], Tables]:
    summary, tables = {}, {}
    for measure in CURVED:
        if len(x := profiles(effects, measure)) < MIN_ITEMS:
            continue
        found = curves.compare(x, seed=seed)
        recovery = curves.recover(x, seed=seed)
        tables[measure] = {"curves": found.curves, "fitted": found.fitted, "recovery": recovery}
        named = (recovery.named == recovery.planted).groupby(recovery.planted, sort=False).mean()
        decays = recovery[recovery.planted == "exponential"]
        summary[measure] = {
            "best": found.best,
            "p": found.p,
            "position_decay": found.decay,
            "fits": records(found.curves),
            "planted_size": float(np.ptp(x.mean(0))),
            "recovered": named.to_dict(),
            "detected": float((recovery.named != "flat")[recovery.planted != "flat"].mean()),
            "decay_error": float((decays.fitted_rate - decays.rate).abs().median()),
        }
    return summary, joined("measure", tables)


def _attention(
    stored: Experiment, plan: Plan, scale: float | None
) -> tuple[dict[str, Any], Tables]:
    attended, groups = read_attended(stored.stage("items"), ATTENDED_ITEMS)
    layers = stored.manifest.subject.attention_layers
    # The last span, the number, lies within a sentence.
    by_sentence = attended._replace(spans={name: x[..., :-1] for name, x in attended.spans.items()})
    lengths = np.full(len(groups), plan.sentences)
    found, tables = in_forms(by_sentence, lengths, groups, layers, unit="sentence", seed=plan.seed)
    tables |= anchor_effects.of_attention(attended, plan) | {
        "anchor_heads": attending_heads(stored)
    }
    ratios = tables["privilege_ratio"]
    raw = ratios.query("form == 'raw' and attention == 'measured'").value.item()
    attention = {
        "positions": records(tables["anchor_attention"]),
        "heads": records(tables["anchor_heads"].head(TOP_HEADS)),
        "privilege_ratio": records(ratios),
        "predicted_d": None if scale is None else scale * raw,
    }
    return {"forms": found, "attention": attention}, tables
