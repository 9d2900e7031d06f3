"""How new tokens are laid out: one packed sequence for the model, and tiles for attention.

A *lane* is some new tokens of one branch. Its keys are that branch's tokens in order, so a lane
needs no mask but the model's own, applied to positions. A *tile* is a few lanes of similar size,
padded to one shape and attended to in one batched product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from beliefprobe.hooks.editing import Job, jobs
from beliefprobe.hooks.edits import Block
from beliefprobe.hooks.queries import Context

MAX_LANE = 128  # queries attended to at once, which keeps memory linear in the context's length
_KEY_STEP = 32  # kernels are built for each shape, so key counts are rounded up to few values
_GATHER = 8  # queries' worth of room that a lane's keys and values take, however few it has


@dataclass(frozen=True)
class Lane:
    context: Context
    positions: np.ndarray  # (query,), ascending

    @property
    def keys(self) -> int:
        return -(-(int(self.positions[-1]) + 1) // _KEY_STEP) * _KEY_STEP


@dataclass(frozen=True)
class Tile:
    """Padding repeats a lane's last query or key; the causal mask hides the padded keys."""

    rows: np.ndarray  # (lane, query): index in the packed sequence
    real: np.ndarray  # (lane, query): false for padding
    positions: np.ndarray  # (lane, query)
    slots: np.ndarray  # (lane, key)
    spans: np.ndarray  # (lane, key)
    blocks: list[tuple[int, Job]]  # by lane, with rows that count its queries


class Pack:
    """Lanes joined into one sequence. Each token's context comes earlier, or is in the cache."""

    def __init__(self, lanes: Sequence[Lane], *, tile_cells: int) -> None:
        self.positions = np.concatenate([lane.positions for lane in lanes])
        self.tokens = np.concatenate([lane.context.tokens[lane.positions] for lane in lanes])
        self.slots = np.concatenate([lane.context.slots[lane.positions] for lane in lanes])
        starts = np.cumsum([0, *(len(lane.positions) for lane in lanes)])
        self.jobs = [
            job
            for lane, start in zip(lanes, starts.tolist(), strict=False)
            for job in jobs(lane.context.edits, lane.positions, start)
        ]
        self.tiles = [
            _tile([lanes[i] for i in group], starts[group]) for group in _group(lanes, tile_cells)
        ]


def lanes_to_compute(contexts: Sequence[Context], computed: np.ndarray) -> list[Lane]:
    """Cover each missing token once, after the tokens that it depends on."""
    covered, lanes = computed.copy(), []
    # Longest first, so that a context that is a prefix of another adds no lane.
    for context in sorted(contexts, key=lambda context: -len(context.slots)):
        missing = np.flatnonzero(~covered[context.slots])
        covered[context.slots[missing]] = True
        lanes += [
            Lane(context, missing[i : i + MAX_LANE]) for i in range(0, len(missing), MAX_LANE)
        ]
    return lanes


def first_pack(lanes: Sequence[Lane], max_tokens: int) -> int:
    """How many lanes to take now, so that all fit into packs of about equal size."""
    sizes = np.cumsum([len(lane.positions) for lane in lanes])
    share = sizes[-1] / np.ceil(sizes[-1] / max_tokens)
    return int(np.searchsorted(sizes, share)) + 1


def _group(lanes: Sequence[Lane], tile_cells: int) -> Iterator[list[int]]:
    """Fill tiles up to `tile_cells` (query, key) pairs, from lanes of similar size."""
    group: list[int] = []
    queries = keys = 0
    sizes = [(len(lane.positions), lane.keys) for lane in lanes]
    for i in sorted(range(len(lanes)), key=lambda i: ((sizes[i][0] + 7) // 8, sizes[i][1])):
        queries, keys = max(queries, sizes[i][0]), max(keys, sizes[i][1])
        if group and (len(group) + 1) * max(queries, _GATHER) * keys > tile_cells:
            yield group
            group, (queries, keys) = [], sizes[i]
        group.append(i)
    yield group


def _tile(lanes: Sequence[Lane], starts: np.ndarray) -> Tile:
    lengths = np.array([len(lane.positions) for lane in lanes])[:, None]
    query, key = np.arange(lengths.max()), np.arange(max(lane.keys for lane in lanes))
    keys = [np.minimum(key, lane.positions[-1]) for lane in lanes]
    return Tile(
        rows=starts[:, None] + np.minimum(query, lengths - 1),
        real=query < lengths,
        positions=np.stack([lane.positions.take(query, mode="clip") for lane in lanes]),
        slots=np.stack([lane.context.slots[k] for lane, k in zip(lanes, keys, strict=True)]),
        spans=np.stack([lane.context.spans[k] for lane, k in zip(lanes, keys, strict=True)]),
        blocks=[
            (i, job)
            for i, lane in enumerate(lanes)
            for job in jobs(
                (x for x in lane.context.edits if isinstance(x.edit, Block)), lane.positions
            )
        ],
    )
