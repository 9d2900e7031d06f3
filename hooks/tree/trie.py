"""Which tokens the tree holds, and in which slots. Bookkeeping only: no tensors."""

import weakref
from collections.abc import Callable

import numpy as np

from beliefprobe.hooks.queries import Context, Query

_ROOT = -1
_Edge = tuple[int, int, int, int]  # the parent's slot, the token, its span, and its edits' mark


class Trie:
    """Gives each distinct prefix one slot, for as long as some `Context` runs through it."""

    def __init__(self) -> None:
        self.computed = np.zeros(0, dtype=bool)  # (slot,)
        self._users = np.zeros(0, dtype=np.int64)  # (slot,)
        self._slots: dict[_Edge, int] = {}
        self._edges: dict[int, _Edge] = {}
        self._free: list[int] = []
        self._dropped: list[np.ndarray] = []
        self._made: weakref.WeakSet[Context] = weakref.WeakSet()
        self._latest: Callable[[], Context | None] = lambda: None

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def capacity(self) -> int:
        return len(self._users)

    def insert(self, query: Query) -> Context:
        tokens, spans = query.text()
        context = Context(tokens, spans, np.empty_like(tokens), query.placed)
        shared = _shared_slots(context, query.after or self._latest())
        slot, path = int(shared[-1]) if len(shared) else _ROOT, []
        labels = (x[len(shared) :].tolist() for x in (tokens, spans, context.marks))
        for token, span, mark in zip(*labels, strict=True):
            edge = (slot, token, span, mark)
            if (slot := self._slots.get(edge, _ROOT)) == _ROOT:
                slot = self._add(edge)
            path.append(slot)
        context.slots[: len(shared)], context.slots[len(shared) :] = shared, path
        self._users[context.slots] += 1
        # The collector may run at any moment, so it only leaves a note for `prune`.
        weakref.finalize(context, self._dropped.append, context.slots)
        self._made.add(context)
        self._latest = weakref.ref(context)
        return context

    def holds(self, context: Context) -> bool:
        return context in self._made

    def prune(self) -> list[int]:
        """Free the slots that no context uses any more, and return them."""
        freed: list[int] = []
        while self._dropped:
            slots = self._dropped.pop()
            self._users[slots] -= 1
            freed += slots[self._users[slots] == 0].tolist()
        for slot in freed:
            del self._slots[self._edges.pop(slot)]
        self.computed[freed] = False
        self._free += freed
        return freed

    def _add(self, edge: _Edge) -> int:
        if not self._free:
            more = max(256, self.capacity // 4)
            self._free = list(reversed(range(self.capacity, self.capacity + more)))
            self._users = np.pad(self._users, (0, more))
            self.computed = np.pad(self.computed, (0, more))
        slot = self._free.pop()
        self._slots[edge], self._edges[slot] = slot, edge
        return slot


def _shared_slots(context: Context, known: Context | None) -> np.ndarray:
    """The slots that a text shares with a known one, which saves walking them."""
    if known is None:
        return np.zeros(0, dtype=int)
    both = np.s_[: min(len(context.tokens), len(known.tokens))]
    same = (context.tokens[both] == known.tokens[both]) & (context.spans[both] == known.spans[both])
    same &= context.marks[both] == known.marks[both]
    return known.slots[: np.logical_and.accumulate(same).sum()]
