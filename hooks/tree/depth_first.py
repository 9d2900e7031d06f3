"""Whole texts as one pack, for a pass that has no cache to go on from.

The tokens of their tree stand in depth-first order. So whatever some consecutive rows attend to is
among those rows, or on the way to the first of them, and attention costs rows × depth, not rows².
"""

from collections.abc import Sequence

import numpy as np

from beliefprobe.hooks.tree.tiling import Tile

_BUNDLE = 64  # rows
_NONE = -1


class DepthFirst:
    """A token's slot is its row. `paths` has the row of each (text, pos), and −1 past its end."""

    def __init__(self, texts: Sequence[np.ndarray]) -> None:
        lengths = np.array(list(map(len, texts)))
        inside = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(inside.shape, _NONE)
        padded[inside] = np.concatenate(texts)
        order = np.lexsort(padded.T[::-1])
        padded, new = padded[order], inside[order]
        new[1:] &= ~np.logical_and.accumulate(padded[1:] == padded[:-1], axis=1)
        owners, self.positions = np.nonzero(new)
        self.tokens, self.slots = padded[new], np.arange(len(owners))
        latest = np.maximum.accumulate(new.cumsum().reshape(new.shape) * new - 1)
        self.paths = np.where(inside, latest[order.argsort()], _NONE)
        self.ends = self.paths[np.arange(len(texts)), lengths - 1]
        self.tiles = [self._tile(order[owners])]

    def _tile(self, owners: np.ndarray) -> Tile:
        """`owners` has, for each row, a text that runs through it."""
        count, size = len(owners), min(_BUNDLE, len(owners))
        rows = np.arange(0, count, size)[:, None] + np.arange(size)
        real, rows = rows < count, rows.clip(max=count - 1)
        depths = self.positions[rows[:, :1]]
        before = np.arange(depths.max())
        keys = np.hstack([self.paths[owners[rows[:, :1]], before], rows])
        wanted, key_positions = np.hstack([before < depths, real]), self.positions[keys]
        on_path = self.paths[owners[rows][:, :, None], key_positions[:, None]] == keys[:, None]
        return Tile(
            rows=rows,
            real=real,
            positions=self.positions[rows],
            slots=keys.clip(min=0),
            spans=np.zeros_like(keys),
            key_positions=key_positions,
            on_path=on_path & wanted[:, None],
            blocks=[],
        )
