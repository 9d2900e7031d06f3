"""Edits on a text and on a model: which tokens they mark, and the hooks that carry them out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beliefprobe.errors import InputError
from beliefprobe.hooks.edits import Block, Change, Edit, Positions, whole_numbers
from beliefprobe.hooks.points import Tap

_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


@dataclass(frozen=True, eq=False)
class Placed:
    """An edit with its positions in one text worked out."""

    edit: Edit
    positions: np.ndarray

    @property
    def first_block(self) -> int:
        """The first block whose work it can change. resid_post comes after its own block."""
        if isinstance(self.edit, Change) and self.edit.hook == "resid_post":
            return min(self.edit.layers) + 1
        return min(self.edit.layers)


def place(edit: Edit, length: int) -> Placed:
    if not isinstance(edit, Block | Change):
        raise InputError(f"{edit!r} is not an edit. Wrap a function of your own in Apply.")
    if isinstance(edit, Block):
        edit = replace(edit, keys=np.sort(_positions(edit, edit.keys, length)))
    return Placed(edit, _positions(edit, edit.at, length))


def _positions(edit: Edit, given: Positions, length: int) -> np.ndarray:
    ends = [given.start or 0, (given.stop or 1) - 1] if isinstance(given, slice) else given
    numbers = whole_numbers("positions", ends)
    if len(outside := numbers[(numbers >= length) | (numbers < -length)]):
        raise InputError(
            f"{type(edit).__name__}: there is no position {outside[0]} among {length} tokens."
        )
    positions = np.arange(length)[given if isinstance(given, slice) else numbers]
    if len(set(positions.tolist())) < len(positions):
        raise InputError(f"{type(edit).__name__} names a position twice.")
    return positions


def marks(edits: Sequence[Placed], length: int) -> np.ndarray:
    """(pos,): 0 for a token that no edit touches, else a hash of what is done to it."""
    found = np.zeros(length, dtype=np.uint64)
    for placed in edits:
        edit, at = placed.edit, placed.positions
        found[at] = (found[at] * _MIX + np.uint64(edit.digest)) * _MIX
        if isinstance(edit, Change) and edit.by_position:
            found[at] += np.arange(len(at), dtype=np.uint64)
    return found


class EditRows(NamedTuple):
    """An edit's part in one forward pass."""

    edit: Edit
    rows: np.ndarray  # in the sequence that is run
    places: np.ndarray  # of each row among the edit's positions


def edit_rows(
    edits: Iterable[Placed], positions: np.ndarray, first_row: int = 0
) -> Iterator[EditRows]:
    """For a stretch of the sequence that holds these positions of one text."""
    for placed in edits:
        _, rows, index = np.intersect1d(positions, placed.positions, True, return_indices=True)
        if len(rows):
            yield EditRows(placed.edit, first_row + rows, index)


def knock_out(mask: np.ndarray, part: EditRows, queries: np.ndarray, keys: np.ndarray) -> None:
    """Set a `Block`'s edges in (head, query, key), whose queries and keys stand at these positions.

    A token always sees itself.
    """
    assert isinstance(part.edit, Block)
    edges = np.zeros(mask.shape[1:], dtype=bool)
    edges[part.rows] = np.isin(keys, np.asarray(part.edit.keys)) & (keys < queries[part.rows, None])
    mask[chosen_heads(part.edit)] |= edges


def chosen_heads(edit: Edit) -> Any:
    return slice(None) if edit.heads is None else whole_numbers("heads", edit.heads).tolist()


@contextmanager
def changing(work: Iterable[EditRows], taps: Callable[[str], Sequence[Tap]]) -> Iterator[None]:
    """Carry out the changes of state. Enter it before any hook that reads them."""
    by_tap: dict[Tap, list[EditRows]] = defaultdict(list)
    for part in work:
        if isinstance(part.edit, Change):
            for layer in part.edit.layers:
                by_tap[taps(part.edit.hook)[layer]].append(part)
    with ExitStack() as hooks:
        for tap, own in by_tap.items():
            hooks.enter_context(tap.rewrite(partial(_change, own, tap.heads or 1)))
        yield


def _change(work: list[EditRows], count: int, state: Tensor) -> Tensor:
    state = state.clone(memory_format=torch.contiguous_format)
    by_head = state.view(state.shape[:-1].numel(), count, -1)
    for edit, rows, index in work:
        assert isinstance(edit, Change)
        part, heads = by_head[rows], chosen_heads(edit)
        before = part[:, heads]
        part[:, heads] = edit(before.flatten(1).float(), index).to(part).reshape(before.shape)
        by_head[rows] = part
    return state
