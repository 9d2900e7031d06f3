"""Texts' attention in every form: by span for each head, and by token over all heads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine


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
