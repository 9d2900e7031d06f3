"""The fast path: a tree of tokens, in which a prefix is computed and stored once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks import attention
from beliefprobe.hooks.cache import Cache
from beliefprobe.hooks.devices import Limits, is_out_of_memory
from beliefprobe.hooks.network import Network, Taps
from beliefprobe.hooks.packing import MAX_LANE, Lane, Pack, Tile, first_pack, lanes_to_compute
from beliefprobe.hooks.queries import Attention, Context, Query, Reading
from beliefprobe.hooks.trie import Trie


@dataclass
class _Read:
    """What was read at a slot, kept for the next branch that passes through it."""

    points: dict[str, Tensor]
    logprobs: dict[tuple[int, ...], Tensor] = field(default_factory=lambda: {(): torch.empty(0)})


class Tree:
    """Reads many branches at once. With `n_spans`, it also sums attention by span.

    A token lives while a `Context` through it is referred to, and until the end of the next
    `read`'s matching: so a caller who only ever extends its texts need hold nothing.
    """

    def __init__(
        self,
        network: Network,
        limits: Limits,
        *,
        longest: int,
        n_spans: int = 0,
        reserve: int = 0,
        taps: Taps | None = None,
    ) -> None:
        self._network, self._limits = network, replace(limits)  # Ours to shrink.
        self._longest, self._n_spans, self._reserve = longest, n_spans, reserve
        self._trie, self._cache, self._taps = Trie(), Cache(), taps
        self._reads: dict[int, _Read] = {}
        self._observer: attention.Observer | None = None

    def __len__(self) -> int:
        """The tokens held now."""
        return len(self._trie)

    @property
    def bytes_per_token(self) -> int:
        """Of keys and values."""
        stores = (self._cache.keys, self._cache.values)
        return sum(held[0].nbytes for store in stores for held in store.layers.values())

    def read(self, queries: Sequence[Query]) -> list[Reading]:
        for query in queries:
            self._network.check(query, self._n_spans)
            if len(query.text()[0]) > self._longest:
                raise ValueError(f"This reader was made for texts of up to {self._longest} tokens.")
            if query.after is not None and not self._trie.holds(query.after):
                raise ValueError("A context can only be extended by the reader that made it.")
        contexts = [self._trie.insert(query) for query in queries]
        for slot in self._trie.prune():
            self._reads.pop(slot, None)

        wanted: dict[int, set[tuple[int, ...]]] = defaultdict(set)
        for query, context in zip(queries, contexts, strict=True):
            slot = int(context.slots[-1])
            if slot not in self._reads or query.candidates not in self._reads[slot].logprobs:
                wanted[slot].add(query.candidates)
        # Only read positions are kept, so a token that was passed unread runs once more, alone.
        self._trie.computed[list(wanted)] = False
        self._compute(lanes_to_compute(contexts, self._trie.computed), wanted)
        return self._readings(queries, contexts)

    def attention_received(self, tokens: np.ndarray) -> Tensor:
        totals: dict[int, Tensor] = {}

        def add(layer: int, tile: Tile, weights: Tensor) -> None:
            if layer not in totals:
                totals[layer] = weights.new_zeros(
                    weights.shape[1], len(tokens), dtype=torch.float32
                )
            for lane, queries in zip(weights, tile.real.sum(1).tolist(), strict=True):
                sums = lane[:, :queries].sum(1, dtype=torch.float32)[:, : len(tokens)]
                totals[layer][:, : sums.shape[1]] += sums

        # An empty tree, so that every token is computed and pays its attention.
        tree = Tree(self._network, self._limits, longest=self._longest)
        tree._observer = add
        tree.read([Query(tokens)])
        return torch.stack([total.cpu() for total in totals.values()])

    def _compute(self, lanes: list[Lane], wanted: dict[int, set[tuple[int, ...]]]) -> None:
        while lanes:
            count = first_pack(lanes, self._limits.pack_tokens)
            try:
                self._forward(Pack(lanes[:count], tile_cells=self._limits.tile_cells), wanted)
                lanes = lanes[count:]
            except RuntimeError as error:
                # An observer has seen part of the pack, and would count that part twice.
                smallest = self._limits.pack_tokens <= MAX_LANE
                if not is_out_of_memory(error) or smallest or self._observer:
                    raise
                self._limits.halve_packs()

    def _forward(self, pack: Pack, wanted: dict[int, set[tuple[int, ...]]]) -> None:
        rows = {slot: row for row, slot in enumerate(pack.slots.tolist()) if slot in wanted}
        scored = [(slot, ids) for slot in rows for ids in wanted[slot] if ids]
        step = attention.Step(
            pack,
            self._cache,
            capacity=max(self._trie.capacity, self._reserve),
            n_spans=self._n_spans,
            observer=self._observer,
        )
        with step.active():
            result = self._network.forward(
                pack.tokens,
                positions=pack.positions,
                rows=list(rows.values()),
                scored=[(rows[slot], ids) for slot, ids in scored],
                attention=attention.NAME,
                taps=self._taps,
            )
        if step.layer != len(self._network.blocks):
            layers = f"{step.layer} of its {len(self._network.blocks)} layers"
            raise attention.UnsupportedError(f"{layers} use transformers' attention interface")
        for i, slot in enumerate(rows):
            # Copies, since a slice would keep the whole pack's tensor alive.
            points = {name: states[i].clone() for name, states in result.points.items()}
            self._reads.setdefault(slot, _Read(points))
        for (slot, ids), logprobs in zip(scored, result.logprobs, strict=True):
            self._reads[slot].logprobs[ids] = logprobs
        self._trie.computed[pack.slots] = True

    def _readings(self, queries: Sequence[Query], contexts: list[Context]) -> list[Reading]:
        ends = np.array([context.slots[-1] for context in contexts])
        stores = (self._cache.received, self._cache.uniform)
        paid = [store.take(ends) for store in stores] if self._n_spans and queries else []
        readings = []
        for i, (query, context) in enumerate(zip(queries, contexts, strict=True)):
            read, own, path = self._reads[ends[i]], None, None
            if paid:
                own = Attention(*(part[i].clone() for part in paid))
            if paid and query.whole_path:
                path = Attention(*(store.total(context.slots) for store in stores))
            # Copies, so that a caller's edits cannot reach the next branch that reads here.
            points = {name: states.clone() for name, states in read.points.items()}
            logprobs = read.logprobs[query.candidates].clone()
            readings.append(Reading(context, points, logprobs, own, path))
        return readings
