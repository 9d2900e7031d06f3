"""Where one text's attention goes, token by token, summed as it passes so that no matrix is held.

A *form* weighs each key by g and renormalises the row: A'[i, j] = A[i, j] g[j] / Σ_k A[i, k] g[k].

    raw             A as it is
    sink_free       g is 0 at the sinks and 1 elsewhere
    value_weighted  g is the norm of the head's value vector

The null is uniform attention under the layer's own mask, without the sinks in the sink-free form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.queries import Reader, Rows

FORMS = ("raw", "sink_free", "value_weighted")
# A sink draws this much more of the later tokens' attention than the null, in some layer.
SINK_EXCESS = 0.2
SINK_QUERIES = 10  # With fewer, any token's neighbours would make it one.


@dataclass(frozen=True)
class Sums:
    """One form's attention by key: (layer, head, pos), or (layer, 1, pos) for its null."""

    path: np.ndarray  # paid by all tokens
    last: np.ndarray  # paid by the last token
    gap: np.ndarray  # Φ(first token) − Φ(last token) of the text up to here; a sink is not first


@dataclass(frozen=True)
class Profile:
    measured: dict[str, Sums]  # by form; a model on the plain path has no value_weighted
    uniform: dict[str, Sums]
    sinks: list[int]


def received(reader: Reader, tokens: np.ndarray) -> np.ndarray:
    """(layer, head, pos): the raw form's `path` alone, at a fraction of the work."""
    totals: dict[int, Tensor] = {}

    def add(rows: Rows) -> None:
        heads, _, keys = rows.weights.shape
        if rows.layer not in totals:
            totals[rows.layer] = torch.zeros(heads, len(tokens), device=rows.weights.device)
        totals[rows.layer][:, :keys] += rows.weights.sum(1, dtype=torch.float32)

    reader.watch(tokens, add)
    return torch.stack([total.cpu() for total in totals.values()]).numpy()


def profile(reader: Reader, tokens: np.ndarray, guess: Sequence[int]) -> Profile:
    """The raw form tells the sinks, so a wrong guess is found out, and costs a second pass."""
    found = _profile(reader, tokens, list(guess))
    sinks = find_sinks(found.measured["raw"].path, found.uniform["raw"].path)
    return found if sinks == found.sinks else _profile(reader, tokens, sinks)


def find_sinks(received: np.ndarray, uniform: np.ndarray) -> list[int]:
    queries = np.arange(received.shape[-1], 0, -1)
    excess = (received - uniform).mean(1).max(0) / queries
    return np.flatnonzero((excess > SINK_EXCESS) & (queries >= SINK_QUERIES)).tolist()


def _profile(reader: Reader, tokens: np.ndarray, sinks: list[int]) -> Profile:
    kept = torch.from_numpy(~np.isin(np.arange(len(tokens)), sinks)).float()
    measured, uniform = (_Tally(len(tokens), int(kept.argmax())) for _ in range(2))

    def add(rows: Rows) -> None:
        weights, visible = rows.weights.float(), rows.visible.float()[None]
        heads, _, keys = weights.shape
        forms = FORMS[:2] if rows.values is None else FORMS
        gains = weights.new_ones(heads, len(forms), keys)
        gains[:, 1] = kept[:keys]
        uniform.add(rows, visible / visible.sum(-1, keepdim=True), gains[:1])
        if rows.values is not None:
            norms = rows.values.float().norm(dim=-1)
            gains[:, 2] = norms.repeat_interleave(heads // len(norms), 0)
        measured.add(rows, weights, gains)

    reader.watch(tokens, add)
    return Profile(measured.sums(), uniform.sums(), sinks)


class _Tally:
    def __init__(self, length: int, first_kept: int) -> None:
        self._length, self._firsts = length, (0, first_kept, 0)
        self._layers: dict[int, Tensor] = {}

    def add(self, rows: Rows, weights: Tensor, gains: Tensor) -> None:
        """`weights` is (head, query, key), and `gains` (head, form, key). A' is never formed."""
        start, end = rows.start, weights.shape[2]
        totals = gains @ weights.mT  # (head, form, query)
        scale = torch.where(totals > 1e-30, 1 / totals, 0)  # A sink's own row may be empty.
        scale[:, 0] = 1
        if rows.layer not in self._layers:
            self._layers[rows.layer] = weights.new_zeros(4, *gains.shape[:2], self._length)
        path, last, to_first, to_self = self._layers[rows.layer]
        path[..., :end] += scale @ weights * gains
        to_self[..., start:end] = (
            scale * weights.diagonal(start, 1, 2)[:, None] * gains[..., start:]
        )
        for form, first in enumerate(self._firsts[: gains.shape[1]]):
            if first < end:
                paid = weights[..., first] * gains[:, form, first, None]
                to_first[:, form, start:end] = scale[:, form] * paid
        if end == self._length:
            last[:] = scale[..., -1:] * weights[:, -1:] * gains

    def sums(self) -> dict[str, Sums]:
        layers = torch.stack([layer.cpu() for layer in self._layers.values()])
        return {
            form: Sums(path, last, to_first.cumsum(-1) - to_self)
            for form, (path, last, to_first, to_self) in zip(
                FORMS, layers.permute(3, 1, 0, 2, 4).numpy(), strict=False
            )
        }
