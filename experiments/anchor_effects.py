"""The anchoring experiment's measures: for each item, then over items. Tables in, tables out."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from beliefprobe.experiments.privilege import Attended
from beliefprobe.fitting.positions.anchoring import MEASURES, cohens_d, effects, information, shift
from beliefprobe.fitting.positions.candidates import by_value
from beliefprobe.fitting.positions.items import over_items
from beliefprobe.tasks.anchoring.designs import LOADS, SIDES, Condition, Plan

Tables = dict[str, pd.DataFrame]
Contrast = dict[Condition, float]
_CONDITION = list(Condition._fields)
_KINDS = {"received": "measured", "uniform": "uniform"}
_TEXT = ["rotation", *_CONDITION, "anchor"]


def of_item(
    answers: pd.DataFrame, samples: pd.DataFrame, anchors: tuple[float, float], truth: float | None
) -> Tables:
    """`effects` by condition and measure, and `checks` by name."""
    cells = answers.groupby([*_TEXT, "value"]).weight.sum().unstack()
    values = cells.columns.to_numpy()
    weights = dict(zip(cells.index, cells.to_numpy(), strict=True))
    rows, checks = [], list[tuple[str, float]]()
    for (rotation, design, *place, side), own in weights.items():
        if design in ("no_number", "rounding"):
            low, high = (weights[rotation, "positions", *place, x] for x in SIDES)
            checks += _beside(design, own, low, high).items()
        elif side == "low":
            found = effects(values, own, weights[rotation, design, *place, "high"], anchors, truth)
            rows += [(design, *place, *measured) for measured in found.items()]
    checks += _against_samples(answers[answers.design == "positions"], samples, anchors).items()
    return {
        "effects": pd.DataFrame(rows, columns=[*_CONDITION, "measure", "value"]),
        "checks": pd.DataFrame(checks, columns=["check", "value"]),
    }


def _beside(control: str, own: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, float]:
    """A text with no number, or the low one with other rounding, beside the anchored texts."""
    if not (own.any() and low.any() and high.any()):
        return {}
    if control == "no_number":
        return {"high_over_none": shift(own, high), "none_over_low": shift(low, own)}
    return {"noise_shift": abs(shift(own, low)), "noise_information": information(own, low)}


def _against_samples(
    answers: pd.DataFrame, samples: pd.DataFrame, anchors: tuple[float, float]
) -> dict[str, float]:
    """Both ways of measuring, each with all positions pooled."""

    def pooled(rows: pd.DataFrame) -> dict[str, float]:
        low, high = (rows.weight.to_numpy() * (rows.anchor == x).to_numpy(bool) for x in SIDES)
        values, weights = by_value(rows.value.to_numpy(), np.stack([low, high]))
        return effects(values, weights[0], weights[1], anchors)

    exact, sampled = pooled(answers), pooled(samples.dropna(subset="value").assign(weight=1.0))
    found = {"listed_mass": answers.groupby(_TEXT).probability.sum().mean()}
    for x in ("index", "shift", "copying"):
        found |= {f"sampled_{x}": sampled[x], f"sampled_minus_exact_{x}": sampled[x] - exact[x]}
    return found


def over_all(item_effects: pd.DataFrame, item_checks: pd.DataFrame, plan: Plan) -> Tables:
    main, seed = item_effects[item_effects.design == "positions"], plan.seed
    return {
        "overall": _with_d(over_items(main, ["measure"], seed=seed, bounds=MEASURES)),
        "conditions": _with_d(
            over_items(item_effects, [*_CONDITION, "measure"], seed=seed, bounds=MEASURES)
        ),
        "contrasts": over_items(_contrasts(item_effects, plan), ["contrast", "measure"], seed=seed),
        "checks": over_items(item_checks, ["check"], seed=seed),
    }


def of_edits(edits: pd.DataFrame, seed: int) -> Tables:
    """Each edit's shift; and under `lost`, what a knockout takes from the shift of its control."""
    where = ["position", "layer", "last_layer", "head"]
    pairs = [("knockout", "control", where), ("direct", "none", ["position"])]
    losses = []
    for edit, control, on in pairs:
        both = edits[edits.edit == edit].merge(
            edits[edits.edit == control][["item", *on, "value"]], on=["item", *on]
        )
        losses.append(both.assign(edit=f"{edit}_lost", value=both.value_y - both.value_x))
    patched = edits[edits.edit == "patch_number"][["item", "position"]].drop_duplicates()
    losses.append(edits[edits.edit == "none"].merge(patched).assign(edit="none_matched"))
    table = over_items(pd.concat([edits, *losses]), ["edit", *where], seed=seed)
    return {"edits": table.astype(dict.fromkeys(where, "Int64")), "item_edits": edits}


def of_attention(attended: Attended, plan: Plan) -> Tables:
    """The number's attention by position, and Eq. 10's (Φ(1) − Φ(n)) / Φ(1) of its sentence."""
    n, rows, ratios = plan.sentences, [], []
    for form, kind, source in product(attended.tokens.form.unique(), _KINDS, ("answer", "path")):
        x = attended.spans[f"{form}.{source}.{kind}"]
        # (item, position, span), as a mean over layers and heads.
        x = x.mean((0, 2) if kind == "received" else 0, dtype=float).reshape(-1, n, n + 3)
        labels = (form, _KINDS[kind])
        rows += [(*labels, source, p + 1, i, v) for (i, p), v in np.ndenumerate(x[..., -1])]
        if source == "path":
            ratios += [(*labels, *each) for each in enumerate(1 - x[:, -1, n] / x[:, 0, 1])]
    by, ends = ["form", "attention", "source", "position"], ["item", "value"]
    return {
        "anchor_attention": over_items(pd.DataFrame(rows, columns=by + ends), by, seed=plan.seed),
        "privilege_ratio": over_items(
            pd.DataFrame(ratios, columns=by[:2] + ends), by[:2], seed=plan.seed
        ),
    }


def _with_d(table: pd.DataFrame) -> pd.DataFrame:
    shifts = table[table.measure == "shift"]
    d = shifts.assign(
        measure="d", **{x: cohens_d(shifts[x].to_numpy()) for x in ("value", "low", "high")}
    )
    return pd.concat([table, d], ignore_index=True)


def _contrasts(item_effects: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """contrast, measure, item, value."""
    rows = item_effects[item_effects.measure.isin(["index", "shift"])]
    cells = rows.pivot_table("value", ["measure", "item"], _CONDITION)
    found = {
        name: cells[list(weights)] @ np.array(list(weights.values()))
        for name, weights in _definitions(plan.sentences).items()
        if set(weights) <= set(cells.columns)
    }
    if not found:
        return pd.DataFrame(columns=["contrast", "measure", "item", "value"])
    return pd.concat(found, names=["contrast"]).reset_index(name="value")


def _definitions(n: int) -> dict[str, Contrast]:
    def between(plus: Sequence[Condition], minus: Sequence[Condition] = ()) -> Contrast:
        return {x: 1 / len(plus) for x in plus} | {x: -1 / len(minus) for x in minus}

    line = [Condition("positions", p, n - p) for p in range(1, n + 1)]
    first, last = ends = line[0], line[-1]
    alone, buried = Condition("distance", 1, 0), Condition("distance", n, n - 1)
    relevant = [x._replace(design="relevant") for x in ends]
    before, after = ([Condition("load", *at, load) for load in LOADS] for at in ((1, 1), (2, 0)))
    return {
        "early_minus_late": between(line[: n // 2], line[-(n // 2) :]),
        "first_minus_last": between([first], [last]),
        "relevant": between(relevant),
        "relevant_minus_irrelevant": between(relevant, ends),
        "early_at_equal_distance": between([alone, first], [last, buried]),
        "near_at_equal_position": between([alone, last], [first, buried]),
        "before_minus_after": between(
            [Condition("background", 1, 1)], [Condition("background", 2, 0)]
        ),
        "high_minus_low_load": between([before[1], after[1]], [before[0], after[0]]),
        "load_by_position": {before[1]: 1, after[1]: -1, before[0]: -1, after[0]: 1},
    }
