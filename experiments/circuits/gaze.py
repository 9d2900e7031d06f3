"""Where some heads attend in one game's text."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from beliefprobe.experiments.circuits.flips import Flips
from beliefprobe.experiments.circuits.roles import ROLES, Roles
from beliefprobe.hooks.circuits.parts import Part
from beliefprobe.hooks.queries import Rows


def attention_of(flips: Flips, roles: Mapping[Part, str]) -> pd.DataFrame:
    """layer, head, role, query, position, token, attention: from the last token that has the
    head's role. The game is the first of the longest, on the fork that its flip moves most."""
    pair, engine = int(flips.pairs.real.rounds.argmax()), flips.player.engine
    text = flips.forks[pair][0][abs(flips.weights[pair]).sum(1).argmax()]
    own, count = Roles(flips.player.transcripts).of(text), len(text.tokens)
    queries = {
        head: max(np.flatnonzero(own == ROLES.index(role)), default=count - 1)
        for head, role in roles.items()
    }
    paid = {head: np.full(count, np.nan) for head in roles}

    def note(rows: Rows) -> None:
        for head, at in queries.items():
            if head.layer == rows.layer and 0 <= at - rows.start < rows.weights.shape[1]:
                paid[head][: at + 1] = rows.weights[head.head, at - rows.start, : at + 1].cpu()

    engine.reader(longest=count).watch(text.tokens, note)
    tokens = {
        "position": range(count),
        "token": engine.tokenizer.batch_decode(text.tokens[:, None].tolist()),
    }
    tables = [
        pd.DataFrame(
            {**head._asdict(), "role": roles[head], "query": at, **tokens, "attention": paid[head]}
        )
        for head, at in queries.items()
    ]
    return pd.concat(tables, ignore_index=True)
