"""Privilege in all its forms, from the attention that was recorded for games, items or texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.privilege import Attended
from beliefprobe.fitting.positions.items import over_items
from beliefprobe.study.folder import Run
from beliefprobe.study.records import Stage
from beliefprobe.study.tables import Tables, joined, records

TOP_HEADS = 5


def of_games(run: Run) -> Stage:
    """The final questions of a run's first games, as one part."""
    return Stage(run.part("attention").path, sealed=run.manifest.sealed)


def write_attended(
    stage: Stage, part: int, attended: Attended, tables: Tables | None = None
) -> None:
    stage.write(part, {"tokens": attended.tokens, **(tables or {})}, attended.spans)


def read_attended(stage: Stage, first: int | None = None) -> tuple[Attended, np.ndarray]:
    """The texts of all parts, numbered through, and the part that each belongs to."""
    parts = list(map(stage.arrays, stage.done[:first]))
    tokens = stage.table("tokens", "item", first=first)
    tokens["text"] = tokens.groupby(["item", "text"]).ngroup()
    spans = {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}
    return Attended(spans, tokens), tokens.groupby("text").item.first().to_numpy()


def summarise(
    attended: Attended,
    lengths: np.ndarray,
    groups: np.ndarray,
    layers: Sequence[int],
    *,
    unit: str,
    headline: str = "answer",
    seed: int,
) -> tuple[dict[str, Any], Tables]:
    """In each text, spans 1..length are compared; `unit` is what they are called.

    Intervals resample the `groups`. `headline` is the source that sentences describe.
    """
    from beliefprobe import probes

    def by_span(name: str) -> Tables:
        arrays = (attended.spans[f"{name}.{kind}"] for kind in ("received", "uniform"))
        found = probes.privilege(zip(*arrays, strict=True), lengths, groups, seed=seed)
        return named_layers(vars(found), layers)

    forms = attended.tokens.form.unique()
    by_form = {
        form: joined("source", {x: by_span(f"{form}.{x}") for x in ("answer", "path")})
        for form in forms
    }
    tables = {f"form_{name}": table for name, table in joined("form", by_form).items()}
    tables |= _by_token(attended.tokens.assign(item=groups[attended.tokens.text]), seed)
    ranking = tables["form_ranking"]
    summary = {
        "texts": len(lengths),
        "unit": unit,
        "headline": headline,
        "shares": records(tables["form_ends"]),
        "heads": records(ranking[ranking["rank"] <= TOP_HEADS]),
        "monotony": records(tables["monotony"]),
        "sinks": records(tables["sinks"]),
    }
    return summary, tables


def named_layers(tables: Tables, layers: Sequence[int]) -> Tables:
    """Layers without attention were not counted."""
    names = dict(enumerate(layers))
    return {
        name: table.assign(layer=table.layer.map(names)) if "layer" in table else table
        for name, table in tables.items()
    }


def _by_token(tokens: pd.DataFrame, seed: int) -> Tables:
    from beliefprobe.probes.monotony import growth, prefixes, violations

    rows, gaps = [], []
    for (form, _, item), text in tokens.groupby(["form", "text", "item"], sort=False):
        kept = text[~text.sink] if form == "sink_free" else text
        lengths = prefixes(len(text))
        for attention, suffix in (("measured", ""), ("uniform", "_uniform")):
            gap = text[f"gap{suffix}"].to_numpy()
            found = violations(kept[f"phi{suffix}"].to_numpy()) | {"growth": growth(gap)}
            rows += [(form, attention, measure, item, x) for measure, x in found.items()]
            gaps += [(form, attention, n, item, gap[n - 1]) for n in lengths[lengths <= len(gap)]]
    sinks = tokens[tokens.sink & (tokens.form == "raw")].groupby("token", sort=False)

    def means(found: list[Any], last: str, **options: Any) -> pd.DataFrame:
        by = ["form", "attention", last]
        return over_items(
            pd.DataFrame(found, columns=[*by, "item", "value"]), by, seed=seed, **options
        )

    return {
        "monotony": means(rows, "measure", bounds={"neighbours": (0, 1), "pairs": (0, 1)}),
        "gaps": means(gaps, "length"),
        "sinks": sinks.agg(texts=("text", "nunique"), first=("position", "min")).reset_index(),
    }
