"""Texts' attention in every form: by span for each head, and by token over all heads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.fitting.positions.items import over_items

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine
    from beliefprobe.probes import Privilege


class Attended(NamedTuple):
    # FORM.SOURCE.received is (layer, text, head, span); FORM.SOURCE.uniform has no head.
    # The source `path` is every token, and `answer` the last.
    spans: dict[str, np.ndarray]
    tokens: pd.DataFrame  # text, form, position, token, sink; phi and gap, each with its _uniform


def attend(engine: "Engine", texts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Attended:
    """Each text is its ids, and (pos, span): whether each token belongs to each span."""
    spans, tables, sinks = defaultdict(list), [], [0]
    for text, (ids, member) in enumerate(texts):
        profile = engine.attention_profile(ids, guess=sinks)
        sinks, position = profile.sinks, np.arange(len(ids))
        tokens = engine.tokenizer.batch_decode(ids[:, None].tolist())
        for form, measured in profile.measured.items():
            uniform = profile.uniform[form]
            for source, part in (("path", "path"), ("answer", "last")):
                received, null = (
                    getattr(x, part) @ member.astype("f") for x in (measured, uniform)
                )
                spans[f"{form}.{source}.received"].append(received)
                spans[f"{form}.{source}.uniform"].append(null[:, 0])
            sums = {"phi": measured.path, "phi_uniform": uniform.path}
            sums |= {"gap": measured.gap, "gap_uniform": uniform.gap}
            labels = {"text": text, "form": form, "position": position, "token": tokens}
            columns = {name: x.mean(1).sum(0, dtype=float) for name, x in sums.items()}
            tables.append(pd.DataFrame(labels | {"sink": np.isin(position, sinks)} | columns))
    stacked = {name: np.stack(parts, 1) for name, parts in spans.items()}
    return Attended(stacked, pd.concat(tables, ignore_index=True))


def named_layers(found: "Privilege", layers: Sequence[int]) -> dict[str, pd.DataFrame]:
    """Its tables, in which layers without attention were not counted."""
    names = dict(enumerate(layers))
    return {
        name: table.assign(layer=table.layer.map(names)) if "layer" in table else table
        for name, table in vars(found).items()
    }


def by_span(
    attended: Attended, lengths: np.ndarray, groups: np.ndarray, layers: Sequence[int], *, seed: int
) -> dict[str, dict[str, dict[str, pd.DataFrame]]]:
    """By form and source: the tables of `probes.privilege`."""
    from beliefprobe import probes

    def tables(name: str) -> dict[str, pd.DataFrame]:
        arrays = (attended.spans[f"{name}.{kind}"] for kind in ("received", "uniform"))
        paid = zip(*arrays, strict=True)
        return named_layers(probes.privilege(paid, lengths, groups, seed=seed), layers)

    forms = attended.tokens.form.unique()
    return {form: {x: tables(f"{form}.{x}") for x in ("answer", "path")} for form in forms}


def by_token(attended: Attended, groups: np.ndarray, *, seed: int) -> dict[str, pd.DataFrame]:
    """How steadily Φ falls along the texts, the gap between their ends, and their sinks."""
    from beliefprobe.probes.monotony import growth, prefixes, violations

    tokens, rows, gaps = attended.tokens.assign(item=groups[attended.tokens.text]), [], []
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
