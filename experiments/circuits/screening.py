"""Screen every part with gradients, and confirm the strongest with exact patches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.experiments.circuits.flips import Batch, Flips
from beliefprobe.experiments.circuits.roles import ROLES, Roles
from beliefprobe.hooks.circuits.attribution import Attribution
from beliefprobe.hooks.circuits.parts import KINDS, Part, Port
from beliefprobe.stats.bootstrap import named_columns, shared_resamples


class Screened(NamedTuple):
    whole: np.ndarray  # (pair,): the effect of the flip
    by_role: np.ndarray  # (pair, role, part)

    @property
    def attributed(self) -> np.ndarray:
        """(pair, part)."""
        return self.by_role.sum(1)


def screen(flips: Flips, *, secant: bool = True) -> Screened:
    roles, wholes = Roles(flips.player.transcripts), []

    def measure(batch: Batch) -> np.ndarray:
        nodes = Attribution(rows := batch.interchange, batch.weights, secant=secant).nodes()
        by_text = [roles.of(text) for real, _ in flips.forks[batch.pairs] for text in real]
        own = [by_text[text][at] for text, at in zip(rows.texts, rows.positions, strict=True)]
        sums = np.zeros((len(rows.pairs), len(ROLES), len(rows.parts)), dtype=np.float32)
        np.add.at(sums, (rows.owners, own), nodes)
        wholes.append(batch.whole)
        return sums

    by_role = flips.each("Attributing", measure)
    return Screened(np.concatenate(wholes), by_role)


def patch_each(flips: Flips, parts: Sequence[int]) -> np.ndarray:
    """(pair, part): the effect of patching each of these parts alone, at all tokens."""
    masks = np.equal.outer(parts, range(len(flips.parts)))
    return flips.each("Patching parts", lambda x: np.stack(list(map(x.patched, masks)), 1))


def edges(flips: Flips, heads: Sequence[Part], *, exact: int, seed: int) -> pd.DataFrame:
    """From every part into the ports of these heads, and into the answer; the strongest first.
    So many of those into heads are also patched exactly."""
    anatomy = flips.player.engine.anatomy
    sharing = flips.player.engine.heads_per_key()
    ports = sorted(
        {
            Port(x.layer, k, (x.head or 0) // (1 if k == "q" else sharing[x.layer]))
            for x in heads
            for k in KINDS
        }
    )
    effects = flips.each("Edges", lambda x: Attribution(x.interchange, x.weights).edges(ports))
    ends = pd.DataFrame(
        [*ports, (len(anatomy.network.blocks), "answer", None)], columns=["layer", "port", "head"]
    )
    ends["heads"] = [1 if x.kind == "q" else sharing[x.layer] for x in ports] + [None]
    sources = labelled(flips.parts).add_prefix("source_")
    table = ends.astype({"head": "Int64", "heads": "Int64"}).merge(sources, how="cross")
    table = table.assign(**means("attributed", effects.reshape(len(flips), -1), seed))
    table = strongest_first(table[table.source_layer < table.layer])

    chosen = table.index[table.port != "answer"][:exact]
    paths = [(flips.parts[i % len(sources)], ports[i // len(sources)]) for i in chosen]

    def patch(batch: Batch) -> np.ndarray:
        return np.stack([batch.effect(batch.interchange.path_patched(*x)) for x in paths], 1)

    patched = means("patched", flips.each("Patching paths", patch), seed)
    return table.join(pd.DataFrame(patched, chosen)).reset_index(drop=True)


def by_role_and_lag(flips: Flips, screened: Screened) -> pd.DataFrame:
    """layer, head, role, lag, pairs, attributed: means over the pairs of each lag."""
    lags, counts = np.unique(flips.pairs.lags, return_counts=True)
    cells = pd.DataFrame({"lag": lags, "pairs": counts}).merge(
        pd.Series(ROLES, name="role"), how="cross"
    )
    found = np.array([screened.by_role[flips.pairs.lags == lag].mean(0) for lag in lags])
    table = cells.merge(labelled(flips.parts), how="cross").assign(attributed=found.ravel())
    return table[table.layer >= 0].reset_index(drop=True)


def labelled(parts: Sequence[Part]) -> pd.DataFrame:
    """layer and head. An MLP has no head, and the tokens' embeddings are the layer −1."""
    return pd.DataFrame(parts).astype({"head": "Int64"})


def means(name: str, values: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """(pair, ...) -> the columns NAME, NAME_low and NAME_high. Each pair is of its own game."""
    samples = shared_resamples(len(values), seed) @ values / len(values)
    return named_columns(name, samples)


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("attributed", key=np.abs, ascending=False, kind="stable")
