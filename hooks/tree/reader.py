"""The fast path: a tree of tokens, in which a prefix is computed and stored once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from beliefprobe.hooks import standins
from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.devices import Limits, is_out_of_memory, to_host
from beliefprobe.hooks.editing import changing
from beliefprobe.hooks.queries import Answer, Ask, Attention, Context, Query, Reading, Rows
from beliefprobe.hooks.tree import attention
from beliefprobe.hooks.tree.cache import Cache
from beliefprobe.hooks.tree.layout import TileLayout
from beliefprobe.hooks.tree.packing import Pack, first_pack, lanes_to_compute
from beliefprobe.hooks.tree.skipping import remembering, skipping, sparing
from beliefprobe.hooks.tree.tiling import MAX_LANE, Lane
from beliefprobe.hooks.tree.trie import Trie

_LONG_USE = 3  # passes, from which on a tree is likely to repay copying the weights
# By slot, in the order in which they were asked. None stands for the token's states.
_Wanted = dict[int, dict[Ask | None, None]]


@dataclass
class _Read:
    """What was read at a slot, kept for the next branch that passes through it."""

    points: dict[str, Tensor] = field(default_factory=dict)
    answers: dict[Ask, Answer] = field(default_factory=dict)


class Tree:
    """Reads many branches at once. With `n_spans`, it also sums attention by span.

    A token lives while a `Context` through it is referred to, and until the end of the next
    `read`'s matching: so a caller who only ever extends its texts need hold nothing.

    With `patching`, every token's residuals are kept too. An edited text then starts at its first
    edited block, from those of the same text without edits. The `guard` may refuse a read.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        limits: Limits,
        *,
        longest: int,
        n_spans: int = 0,
        reserve: int = 0,
        hooks: Sequence[str] = (),
        patching: bool = False,
        frozen: bool = False,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        self._anatomy, self._network = anatomy, anatomy.network
        self._limits = replace(limits)  # Ours to shrink.
        self._longest, self._n_spans, self._reserve = longest, n_spans, reserve
        self._taps = {hook: anatomy.taps(hook) for hook in hooks}
        # A block that is skipped has no inside to read.
        self._patching = patching and self._taps.keys() <= {"resid_post"}
        self._trie, self._cache = Trie(), Cache()
        self._reads: dict[int, _Read] = defaultdict(_Read)
        self._observer: attention.Observer | None = None
        self._kernels, self._passes = standins.fused(self._network.model, self._network.dtype), 0
        self._frozen, self._guard = frozen, guard

    def __len__(self) -> int:
        """The tokens held now."""
        return len(self._trie)

    @property
    def bytes_per_token(self) -> int:
        """Of keys and values."""
        stores = (self._cache.keys, self._cache.values)
        return sum(held[0].nbytes for store in stores for held in store.layers.values())

    def read(self, queries: Sequence[Query]) -> list[Reading]:
        self._guard()
        for query in queries:
            self._anatomy.check(query, self._n_spans)
            if query.length > self._longest:
                raise ValueError(f"This reader was made for texts of up to {self._longest} tokens.")
            if query.after is not None and not self._trie.holds(query.after):
                raise ValueError("A context can only be extended by the reader that made it.")
        contexts = [self._trie.insert(query) for query in queries]
        patched = [x for x in contexts if self._patching and _first_block(x)]
        twins = [self._trie.insert(Query(x.tokens, spans=x.spans)) for x in patched]
        for slot in self._trie.prune():
            self._reads.pop(slot, None)

        wanted: _Wanted = defaultdict(dict)
        for query, context in zip(queries, contexts, strict=True):
            read = self._reads[slot := int(context.slots[-1])]
            if query.states and not read.points:
                wanted[slot][None] = None
            if query.ask and query.ask not in read.answers:
                wanted[slot][query.ask] = None
        # Only read positions are kept, so a token that was passed unread runs once more, alone.
        self._trie.computed[list(wanted)] = False
        own = set(patched)
        by_block = defaultdict(list, {0: [*twins, *(x for x in contexts if x not in own)]})
        clean = np.zeros(self._trie.capacity if patched else 0, dtype=int)
        for context, twin in zip(patched, twins, strict=True):
            by_block[_first_block(context)].append(context)
            clean[context.slots] = twin.slots
        for block, group in by_block.items():
            self._compute(lanes_to_compute(group, self._trie.computed), wanted, block, clean)
        return self._readings(queries, contexts)

    def watch(self, tokens: np.ndarray, watcher: Callable[[Rows], None]) -> None:
        def observe(layer: int, layout: TileLayout, weights: Tensor, values: Tensor) -> None:
            for lane, queries in enumerate(layout.tile.real.sum(1).tolist()):
                start = int(layout.tile.positions[lane, 0])
                real = np.s_[lane, ..., :queries, : start + queries]
                own = values[lane, :, : start + queries]
                watcher(Rows(layer, start, weights[real], layout.visible[real], own))

        # An empty tree, so that every token is computed and pays its attention.
        tree = Tree(self._anatomy, self._limits, longest=self._longest)
        tree._observer = observe
        tree.read([Query(tokens)])

    def _compute(self, lanes: list[Lane], wanted: _Wanted, skip: int, clean: np.ndarray) -> None:
        """The first `skip` blocks are taken from the `clean` twin of each slot."""
        while lanes:
            count = first_pack(lanes, self._limits.pack_tokens)
            try:
                pack = Pack(lanes[:count], tile_cells=self._limits.tile_cells)
                self._forward(pack, wanted, skip, clean)
                lanes = lanes[count:]
            except RuntimeError as error:
                # An observer has seen part of the pack, and would count that part twice.
                smallest = self._limits.pack_tokens <= MAX_LANE
                if not is_out_of_memory(error) or smallest or self._observer:
                    raise
                self._limits.halve_packs()

    def _forward(self, pack: Pack, wanted: _Wanted, skip: int, clean: np.ndarray) -> None:
        rows = {slot: row for row, slot in enumerate(pack.slots.tolist()) if slot in wanted}
        scored = [(slot, ask) for slot in rows for ask in wanted[slot] if ask]
        depth = len(self._network.blocks)
        step = attention.Step(
            pack, self._cache, capacity=self._room, n_spans=self._n_spans, observer=self._observer
        )
        step.layer = skip
        with (
            step.active(),
            changing(pack.edit_rows, self._anatomy.taps),
            self._shortcuts(step, pack, list(rows.values()), clean),
        ):
            result = self._network.forward(
                pack.tokens,
                positions=pack.positions,
                rows=list(rows.values()),
                scored=[(rows[slot], ask) for slot, ask in scored],
                attention=attention.NAME,
                taps=self._taps,
            )
        if step.layer != depth:
            layers = f"{step.layer} of its {depth} layers"
            raise attention.UnsupportedError(f"{layers} use transformers' attention interface")
        kept = {slot: i for i, slot in enumerate(rows) if None in wanted[slot]}
        for name, states in result.points.items():
            for slot, state in zip(kept, to_host(states[list(kept.values())]), strict=True):
                self._reads[slot].points[name] = state.clone()  # A slice would keep all alive.
        for (slot, ask), answer in zip(scored, result.answers, strict=True):
            self._reads[slot].answers[ask] = answer
        self._trie.computed[pack.slots] = True

    @contextmanager
    def _shortcuts(
        self, step: attention.Step, pack: Pack, read: list[int], clean: np.ndarray
    ) -> Iterator[None]:
        """For a pass that starts at the step's layer, and of which only some rows are `read`."""
        blocks, skip, length = list(self._network.blocks), step.layer, len(pack.slots)
        cache, slots, room = self._cache, pack.slots, self._room
        self._passes += 1
        if self._frozen and self._passes == _LONG_USE:
            copies = standins.laid_out(self._network.model, self._network.dtype)
            self._kernels = {**self._kernels, **copies}
        with standins.standing_in(self._kernels), ExitStack() as stack:
            if skip:
                twins = clean[slots]
                stack.enter_context(skipping(blocks[:skip], cache, twins, slots, capacity=room))
            if self._patching and not skip:  # Any clean token may yet stand in for a patched one.
                stack.enter_context(remembering(blocks, cache, slots, capacity=room))
            elif len(read) < length / 2:
                stack.enter_context(
                    sparing(blocks[-1], read or [0], length, lambda: step.layer == len(blocks))
                )
            yield

    @property
    def _room(self) -> int:
        return max(self._trie.capacity, self._reserve)

    def _readings(self, queries: Sequence[Query], contexts: list[Context]) -> list[Reading]:
        ends = np.array([context.slots[-1] for context in contexts])
        stores = (self._cache.received, self._cache.uniform)
        spanned = self._n_spans and any(query.states for query in queries)
        paid = [store.take(ends) for store in stores] if spanned else []
        readings = []
        for i, (query, context) in enumerate(zip(queries, contexts, strict=True)):
            read, own, path = self._reads[ends[i]], None, None
            if paid and query.states:
                own = Attention(*(part[i].clone() for part in paid))
            if self._n_spans and query.whole_path:
                path = Attention(*(store.total(context.slots) for store in stores))
            # Copies, so that a caller's edits cannot reach the next branch that reads here.
            points = {name: x.clone() for name, x in read.points.items() if query.states}
            answer = read.answers[query.ask] if query.ask else Answer()
            logprobs, reduced = (part.clone() for part in answer)
            readings.append(Reading(context, points, logprobs, own, path, reduced))
        return readings


def _first_block(context: Context) -> int:
    return min((placed.first_block for placed in context.edits), default=0)
