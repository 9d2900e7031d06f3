"""How a pack's tokens are laid out for attention.

A *lane* is some new tokens of one branch. A *bundle* is lanes whose branches have most of their
past in common, such as a round and its fork: its keys are that trunk, fetched once, and then each
lane's twig. A *tile* is bundles of similar size, padded to one shape for one batched product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from beliefprobe.hooks.editing import EditRows, edit_rows
from beliefprobe.hooks.edits import Block
from beliefprobe.hooks.queries import Context

MAX_LANE = 128  # queries attended to at once, which keeps memory linear in the context's length
_KEY_STEP = 32  # kernels are built for each shape, so key counts are rounded up to few values
_FETCH = 16  # queries whose attention costs as much as fetching their keys and values
_TRUNK, _PADDING = -1, -2  # owners of keys, beside the lanes


class Lane(NamedTuple):
    context: Context
    positions: np.ndarray  # (query,), ascending

    @property
    def path(self) -> np.ndarray:
        """The slots that it attends to."""
        return self.context.slots[: self.positions[-1] + 1]


@dataclass(frozen=True)
class Tile:
    """Padding repeats a bundle's last query or key. No query has a padded key on its path."""

    rows: np.ndarray  # (bundle, query): index in the packed sequence
    real: np.ndarray  # (bundle, query): false for padding
    positions: np.ndarray  # (bundle, query)
    slots: np.ndarray  # (bundle, key)
    spans: np.ndarray  # (bundle, key)
    key_positions: np.ndarray  # (bundle, key)
    on_path: np.ndarray  # (bundle, query, key): whether the key is on the query's branch
    blocks: list[tuple[int, EditRows]]  # by bundle, with rows that count its queries


class Tiled(Protocol):
    """A pack, as its attention sees it."""

    slots: np.ndarray  # (row,)
    tiles: list[Tile]


class _Bundle(NamedTuple):
    lanes: tuple[tuple[Lane, int], ...]  # each with its first row in the pack
    trunk: int  # keys with which every lane starts
    queries: int
    keys: int

    @classmethod
    def of(cls, lane: Lane, row: int) -> "_Bundle":
        keys = len(lane.path)
        return cls(((lane, row),), keys, len(lane.positions), keys)

    @property
    def cost(self) -> int:
        return (self.queries + _FETCH) * self.keys

    def joined(self, one: "_Bundle") -> "_Bundle":
        """With a bundle of one lane. Equal slots have equal pasts, so the matches are a prefix."""
        both = np.s_[: min(self.trunk, one.trunk)]
        trunk = np.count_nonzero(self.lanes[0][0].path[both] == one.lanes[0][0].path[both])
        keys = self.keys + (len(self.lanes) - 1) * (self.trunk - trunk) + one.keys - trunk
        return _Bundle(self.lanes + one.lanes, int(trunk), self.queries + one.queries, int(keys))

    def query_table(self) -> np.ndarray:
        """(3, query): row, position and owner."""
        parts = [
            (row + np.arange(len(lane.positions)), lane.positions, np.full_like(lane.positions, i))
            for i, (lane, row) in enumerate(self.lanes)
        ]
        return np.concatenate(parts, axis=1)

    def key_table(self) -> np.ndarray:
        """(4, key): slot, span, position and owner."""
        owned = [(_TRUNK, self.lanes[0][0].context, np.arange(self.trunk))]
        for i, (lane, _) in enumerate(self.lanes):
            owned.append((i, lane.context, np.arange(self.trunk, len(lane.path))))
        parts = [(x.slots[at], x.spans[at], at, np.full_like(at, i)) for i, x, at in owned]
        return np.concatenate(parts, axis=1)

    def blocks(self) -> Iterator[EditRows]:
        first = 0
        for lane, _ in self.lanes:
            knockouts = (x for x in lane.context.edits if isinstance(x.edit, Block))
            yield from edit_rows(knockouts, lane.positions, first)
            first += len(lane.positions)


def tiles(lanes: Sequence[Lane], rows: Sequence[int], cells: int) -> list[Tile]:
    """For lanes that start at those rows. A tile has about so many (query, key) `cells` at most."""
    return [_tile(group) for group in _groups(_bundles(lanes, rows), cells)]


def _bundles(lanes: Sequence[Lane], rows: Sequence[int]) -> list[_Bundle]:
    """Join each lane to those before it, where that saves more fetching than it adds masking."""
    found = [_Bundle.of(lanes[0], rows[0])]
    for one in map(_Bundle.of, lanes[1:], rows[1:]):
        joined = found[-1].joined(one)
        if joined.queries <= MAX_LANE and joined.cost < found[-1].cost + one.cost:
            found[-1] = joined
        else:
            found.append(one)
    return found


def _groups(bundles: list[_Bundle], cells: int) -> Iterator[list[_Bundle]]:
    group: list[_Bundle] = []
    queries = keys = used = 0
    for bundle in sorted(bundles, key=lambda x: ((x.queries + 7) // 8, x.keys)):
        queries, keys = max(queries, bundle.queries), max(keys, bundle.keys)
        padded, used = (len(group) + 1) * (queries + _FETCH) * keys, used + bundle.cost
        # A new tile costs about an eighth of a full one.
        if group and padded > min(cells, used + cells // 8):
            yield group
            group, queries, keys, used = [], bundle.queries, bundle.keys, bundle.cost
        group.append(bundle)
    yield group


def _tile(bundles: Sequence[_Bundle]) -> Tile:
    n_queries, n_keys = np.array([(x.queries, x.keys) for x in bundles]).T[:, :, None]
    query, key = np.arange(n_queries.max()), np.arange(-(-n_keys.max() // _KEY_STEP) * _KEY_STEP)
    rows, positions, askers = np.stack(
        [x.query_table().take(query, 1, mode="clip") for x in bundles], 1
    )
    slots, spans, key_positions, owners = np.stack(
        [x.key_table().take(key, 1, mode="clip") for x in bundles], 1
    )
    owners = np.where(key < n_keys, owners, _PADDING)[:, None]
    return Tile(
        rows=rows,
        real=query < n_queries,
        positions=positions,
        slots=slots,
        spans=spans,
        key_positions=key_positions,
        on_path=(owners == _TRUNK) | (owners == askers[:, :, None]),
        blocks=[(i, part) for i, bundle in enumerate(bundles) for part in bundle.blocks()],
    )
