"""Which tokens the tree holds, and in which slots. Bookkeeping only: no tensors."""

import weakref
from collections.abc import Callable

import numpy as np

from beliefprobe.hooks.queries import Context, Query

_ROOT = -1
_Edge = tuple[int, int, int]  # the parent's slot, the token, its span


class Trie:
    """Gives each distinct prefix one slot, for as long as some `Context` runs through it."""

    def __init__(self) -> None:
        self.computed = np.zeros(0, dtype=bool)  # (slot,)
        self._users = np.zeros(0, dtype=np.int64)  # (slot,)
        self._slots: dict[_Edge, int] = {}
        self._edges: dict[int, _Edge] = {}
        self._free: list[int] = []
        self._dropped: list[np.ndarray] = []
        self._latest: Callable[[], Context | None] = lambda: None

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def capacity(self) -> int:
        return len(self._users)

    def insert(self, query: Query) -> Context:
        tokens, spans = query.text()
        path = (
            self._known_start(tokens, spans) if query.after is None else query.after.slots
        ).tolist()
        slot, known = path[-1] if path else _ROOT, len(path)
        for token, span in zip(tokens[known:].tolist(), spans[known:].tolist(), strict=True):
            edge = (slot, token, span)
            slot = self._slots[edge] if edge in self._slots else self._add(edge)
            path.append(slot)
        context = Context(tokens, spans, np.array(path))
        self._users[context.slots] += 1
        # The collector may run at any moment, so it only leaves a note for `prune`.
        weakref.finalize(context, self._dropped.append, context.slots)
        self._latest = weakref.ref(context)
        return context

    def holds(self, context: Context) -> bool:
        """Whether the context's slots are this trie's slots for its tokens."""
        parents = [_ROOT, *context.slots[:-1].tolist()]
        edges = zip(parents, context.tokens.tolist(), context.spans.tolist(), strict=True)
        return list(map(self._slots.get, edges)) == context.slots.tolist()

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

    def _known_start(self, tokens: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The slots that a text shares with the one before it, which saves walking them."""
        if (latest := self._latest()) is None:
            return np.zeros(0, dtype=int)
        both = np.s_[: min(len(tokens), len(latest.tokens))]
        same = (tokens[both] == latest.tokens[both]) & (spans[both] == latest.spans[both])
        return latest.slots[: np.logical_and.accumulate(same).sum()]

    def _add(self, edge: _Edge) -> int:
        if not self._free:
            more = max(256, self.capacity // 4)
            self._free = list(reversed(range(self.capacity, self.capacity + more)))
            self._users = np.pad(self._users, (0, more))
            self.computed = np.pad(self.computed, (0, more))
        slot = self._free.pop()
        self._slots[edge], self._edges[slot] = slot, edge
        return slot
