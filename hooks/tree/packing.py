"""How new tokens are laid out for the model: as one packed sequence, with no padding."""

from collections.abc import Sequence

import numpy as np

from beliefprobe.hooks.editing import edit_rows
from beliefprobe.hooks.queries import Context
from beliefprobe.hooks.tree.tiling import MAX_LANE, Lane, tiles


class Pack:
    """Lanes joined into one sequence. Each token's context comes earlier, or is in the cache."""

    def __init__(self, lanes: Sequence[Lane], *, tile_cells: int) -> None:
        self.positions = np.concatenate([lane.positions for lane in lanes])
        self.tokens = np.concatenate([lane.context.tokens[lane.positions] for lane in lanes])
        self.slots = np.concatenate([lane.context.slots[lane.positions] for lane in lanes])
        starts = np.cumsum([0, *(len(lane.positions) for lane in lanes)])
        self.edit_rows = [
            part
            for lane, start in zip(lanes, starts.tolist(), strict=False)
            for part in edit_rows(lane.context.edits, lane.positions, start)
        ]
        self.tiles = tiles(lanes, starts.tolist(), tile_cells)


def lanes_to_compute(contexts: Sequence[Context], computed: np.ndarray) -> list[Lane]:
    """Cover each missing token once, after the tokens that it depends on."""
    covered, lanes = computed.copy(), []
    # Related branches come together, and one that is a prefix of another comes after it.
    for context in sorted(contexts, key=lambda context: context.slots.tobytes(), reverse=True):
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
