"""Positional privilege Φ: the attention that a span receives, beside what the mask alone gives.

    Φ(span) = Σ_layer  mean_head  Σ_query  Σ_{key in span}  A[query, key]

This is Eq. 2 of "Bias by Necessity" (arXiv 2605.08716), with the mean over heads. An early span
has more queries after it, so raw Φ falls with position even when attention is uniform. The null
is that uniform attention, under each layer's own mask.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from beliefprobe.errors import InputError, check_seed
from beliefprobe.probes.scores import resampled_means
from beliefprobe.stats.bootstrap import with_interval


@dataclass(frozen=True)
class Privilege:
    """Means over the rows of equal length. Intervals are 95%, from resampling games.

    `fair` is the null, rescaled to the attention that the rounds receive together.
    """

    heads: pd.DataFrame  # length, layer, head, span, received, uniform, ratio
    spans: pd.DataFrame  # length, span, games, phi, low, high, uniform, fair, ratio
    ends: pd.DataFrame  # part, value, low, high: see `_ends`
    ranking: pd.DataFrame  # rank, layer, head, first, last, value, low, high: see `_leanings`


def privilege(
    layers: Iterable[tuple[np.ndarray, np.ndarray]],
    lengths: np.ndarray,
    groups: np.ndarray,
    *,
    seed: int = 0,
) -> Privilege:
    """Summarise attention, one layer in memory at a time.

    Each layer is `received` (row, head, span) and `uniform` (row, span). In a row, spans
    1..length are the rounds in order; any others are context, such as the rules.
    """
    check_seed(seed)
    distinct, which, counts = np.unique(lengths, return_inverse=True, return_counts=True)
    mean_by_length = sparse.csr_array((1 / counts[which], (which, np.arange(len(which)))))
    if len(groups) != len(lengths):
        raise InputError(f"groups needs one label for each of the {len(lengths)} rows.")
    group = pd.factorize(groups, sort=True)[0]
    tables, leanings, phi, null = [], [], np.zeros(()), np.zeros(())
    for layer, (received, uniform) in enumerate(layers):
        if not (len(lengths), *received.shape[2:]) == received.shape[::2] == uniform.shape:
            raise InputError(f"Layer {layer} must be (row, head, span) and (row, span).")
        phi, null = phi + received.mean(1, dtype=float), null + uniform
        means = (mean_by_length @ received.reshape(len(which), -1)).reshape(-1, *received.shape[1:])
        expected = mean_by_length @ uniform
        # A span that a window hides from this layer has no ratio, and so no row.
        length, head, span = np.nonzero(np.broadcast_to(expected[:, None] > 0, means.shape))
        columns = {"length": distinct[length], "layer": layer, "head": head, "span": span}
        values = {"received": means[length, head, span], "uniform": expected[length, span]}
        tables.append(pd.DataFrame(columns | values))
        leanings.append(_leanings(layer, received, uniform, lengths, group, seed))
    heads = pd.concat(tables, ignore_index=True)
    ranking = pd.concat(leanings).sort_values("value", ascending=False, ignore_index=True)

    spans = pd.concat(
        [
            _spans(n, phi[lengths == n], null[lengths == n], group[lengths == n], seed)
            for n in distinct
        ],
        ignore_index=True,
    )
    return Privilege(
        heads=heads.assign(ratio=heads.received / heads.uniform),
        spans=spans.assign(ratio=spans.phi / spans.uniform),
        ends=_ends(phi, null, lengths, group, seed),
        ranking=ranking.rename(lambda i: i + 1).reset_index(names="rank"),
    )


def _spans(
    length: int, phi: np.ndarray, null: np.ndarray, group: np.ndarray, seed: int
) -> pd.DataFrame:
    value, low, high = _mean(phi, group, seed)
    columns = {"length": length, "span": np.arange(phi.shape[1]), "games": len(np.unique(group))}
    table = pd.DataFrame(
        columns | {"phi": value, "low": low, "high": high, "uniform": null.mean(0)}
    )
    rounds = table[table.span.between(1, length)]
    table["fair"] = rounds.uniform * rounds.phi.sum() / rounds.uniform.sum()
    return table[table.uniform > 0]


def _ends(
    phi: np.ndarray, null: np.ndarray, lengths: np.ndarray, group: np.ndarray, seed: int
) -> pd.DataFrame:
    """The first, middle and last rounds' share of the attention paid to rounds, over the null's.

    1 is a fair share. Each row is compared with itself, and so at equal length. The context is
    left out, and with it the attention sink on the first token.
    """
    span, last = np.arange(phi.shape[1]), lengths[:, None]
    parts = np.stack(np.broadcast_arrays(span == 1, (span > 1) & (span < last), span == last), -1)
    got, due = (np.einsum("rs,rsp->rp", x, parts) for x in (phi, null))
    rows = (due > 0).all(1) & (got.sum(1) > 0)
    if not rows.any():
        return pd.DataFrame(columns=["part", "value", "low", "high"])
    got, due = (x[rows] / x[rows].sum(1, keepdims=True) for x in (got, due))
    first, middle, final = (got / due).T
    shares = {"first": first, "middle": middle, "last": final}
    shares |= {"first_minus_middle": first - middle, "last_minus_middle": final - middle}
    value, low, high = _mean(np.stack(list(shares.values()), 1), group[rows], seed)
    return pd.DataFrame({"part": list(shares), "value": value, "low": low, "high": high})


def _leanings(
    layer: int,
    received: np.ndarray,
    uniform: np.ndarray,
    lengths: np.ndarray,
    group: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """How much of each head's attention the first round gets beyond its fair share, how much the
    last, and `value`, their difference. So a head that hardly looks at the rounds scores about 0.
    """
    span, last = np.arange(uniform.shape[1]), lengths[:, None]
    rounds = (span > 0) & (span <= last)
    rows = (lengths > 1) & ((uniform * rounds).sum(1) > 0)
    if not rows.any():
        return pd.DataFrame(columns=["layer", "head", "first", "last", "value", "low", "high"])
    ends = np.stack(np.broadcast_arrays(span == 1, span == last, rounds), -1)[rows].astype("f")
    got, due = received[rows] @ ends, uniform[rows, None] @ ends
    queries = uniform[rows].sum(1)[:, None, None]
    excess = (got[..., :2] - got[..., 2:] * due[..., :2] / due[..., 2:]) / queries
    value, low, high = _mean(excess[..., 0] - excess[..., 1], group[rows], seed)
    first, final = excess.mean(0).T
    labels = {"layer": layer, "head": np.arange(len(value))}
    return pd.DataFrame(
        labels | {"first": first, "last": final, "value": value, "low": low, "high": high}
    )


def _mean(
    values: np.ndarray, group: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of (row, k) and its interval, which one game alone cannot give."""
    means = resampled_means(values, group, seed)
    if len(np.unique(group)) == 1:
        return means[0], means[0] * np.nan, means[0] * np.nan
    return with_interval(means)
