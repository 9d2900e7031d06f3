"""A pack's tiles as index tensors and masks, built once for all the layers that are alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.editing import knock_out
from beliefprobe.hooks.tree.tiling import Tile, Tiled


@dataclass(frozen=True)
class MaskRule:
    """Stands in for a layer's mask, so that we can apply it to positions, not packed indices.

    Some models carry their sliding window or chunks nowhere else.
    """

    visible: Callable[..., Tensor]  # (batch, head, query position, key position) -> bool

    def __getitem__(self, index: tuple[slice, ...]) -> Self:
        """Gemma-4 cuts its mask down to the queries that are wanted, which are all of them."""
        if not all(x in (slice(None), slice(0, None)) for x in index):
            raise TypeError("only the whole of a mask can be taken")
        return self


@dataclass(frozen=True)
class LayerKind:
    """Layers that agree in all of this share a layout."""

    rule: MaskRule
    heads: int
    kv_heads: int
    device: torch.device

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)


class TileLayout:
    def __init__(self, tile: Tile, kind: LayerKind, n_spans: int) -> None:
        self.tile, self._kind = tile, kind
        self._knockouts: dict[tuple[int, ...], Tensor] = {}
        (bundles, queries), keys = tile.rows.shape, tile.slots.shape[1]
        self.shape = (bundles, kind.heads, queries, keys)
        self.queries = kind.tensor(_by_head(tile.rows, kind.heads))
        self.keys = kind.tensor(_by_head(tile.slots, kind.kv_heads))

        positions = kind.tensor(tile.positions)[:, :, None]
        zero = positions.new_zeros(())
        visible = kind.rule.visible(zero, zero, positions, kind.tensor(tile.key_positions)[:, None])
        self.visible = visible = visible & kind.tensor(tile.on_path)  # (bundle, query, key)
        # Most keys are history, which every query sees: only the columns after them need a mask.
        self.history = int(visible.flatten(0, 1).all(0).cumprod(0).sum())
        hidden = ~visible[:, None, :, self.history :]
        self.bias = torch.zeros_like(hidden, dtype=torch.float32).masked_fill_(hidden, -torch.inf)
        if n_spans:
            member = kind.tensor(tile.spans[:, :, None] == np.arange(n_spans))
            self.member = member.float()  # (bundle, key, span)
            counts = (visible.float() @ self.member).flatten(0, 1)
            self.uniform = counts / counts.sum(-1, keepdim=True)

    def knockouts(self, layer: int) -> Tensor | None:
        """(bundle, head, query, key): the edges that are blocked in this layer, if any are."""
        blocks = self.tile.blocks
        active = tuple(i for i, (_, part) in enumerate(blocks) if layer in part.edit.layers)
        if active and active not in self._knockouts:
            mask = np.zeros(self.shape, dtype=bool)
            for bundle, part in (blocks[i] for i in active):
                knock_out(
                    mask[bundle], part, self.tile.positions[bundle], self.tile.key_positions[bundle]
                )
            self._knockouts[active] = self._kind.tensor(mask)
        return self._knockouts.get(active)


class Layout:
    def __init__(self, pack: Tiled, kind: LayerKind, n_spans: int) -> None:
        self.slots = kind.tensor(pack.slots)
        self.tiles = [TileLayout(tile, kind, n_spans) for tile in pack.tiles]
        self._order = kind.tensor(_packed_order(pack, kind.heads))
        if n_spans:
            uniform = torch.cat([tile.uniform for tile in self.tiles])
            self.uniform = uniform[kind.tensor(_packed_order(pack, 1))]  # (token, span)

    def unpad(self, parts: list[Tensor]) -> Tensor:
        """Tiles of (bundle, head, query, x) -> (token, head, x), in the pack's order."""
        rows = torch.cat([part.flatten(0, -2) for part in parts]).index_select(0, self._order)
        return rows.unflatten(0, (len(self.slots), -1))


def _by_head(rows: np.ndarray, heads: int) -> np.ndarray:
    """Where (bundle, head, row) lies in a table of (row, head), both flattened."""
    return (rows[:, None] * heads + np.arange(heads)[:, None]).ravel()


def _packed_order(pack: Tiled, heads: int) -> np.ndarray:
    """Where each (token, head) lies among the tiles' (bundle, head, query), flattened."""
    rows = np.concatenate([_by_head(tile.rows, heads) for tile in pack.tiles])
    return np.unique(rows, return_index=True)[1]
