"""Privilege in all its forms, from the attention that was stored for games, items or texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.privilege import Attended, by_span, by_token
from beliefprobe.study.common.tables import Tables, joined, records
from beliefprobe.study.store.parts import Parts

from .result import Forms

TOP_HEADS = 5


def read_attended(parts: Parts, first: int | None = None) -> tuple[Attended, np.ndarray]:
    """The texts of all parts, numbered through, and the part that each belongs to."""
    arrays = list(map(parts.arrays, parts.done[:first]))
    tokens = parts.table("tokens", "item", first=first)
    tokens["text"] = tokens.groupby(["item", "text"]).ngroup()
    spans = {name: np.concatenate([part[name] for part in arrays], 1) for name in arrays[0]}
    return Attended(spans, tokens), tokens.groupby("text").item.first().to_numpy()


def in_forms(
    attended: Attended,
    lengths: np.ndarray,
    groups: np.ndarray,
    layers: Sequence[int],
    *,
    unit: str,
    headline: str = "answer",
    seed: int,
) -> tuple[Forms, Tables]:
    """In each text, spans 1..length are compared. Intervals resample the `groups`."""
    found = by_span(attended, lengths, groups, layers, seed=seed)
    by_form = {form: joined("source", sources) for form, sources in found.items()}
    tables = {f"form_{name}": table for name, table in joined("form", by_form).items()}
    tables |= by_token(attended, groups, seed=seed)
    rows = {name: records(tables[name]) for name in ("monotony", "sinks")}
    rows |= {"shares": records(tables["form_ends"]), "heads": top_heads(tables["form_ranking"])}
    about = {"texts": len(lengths), "unit": unit, "headline": headline}
    return Forms.model_validate(about | rows), tables


def top_heads(ranking: pd.DataFrame) -> list[dict[str, Any]]:
    return records(ranking[ranking["rank"] <= TOP_HEADS])
