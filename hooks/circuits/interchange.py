"""Texts that take some parts' outputs from their counterfactuals, again and again.

What a pair of texts starts with is computed once, and only its keys and values are kept. Every
later pass covers the *rows*: the tokens from each pair's first difference on. It starts at the
first layer that it changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks import standins
from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.circuits.parts import TOKENS, Part, Port, parts_of, written
from beliefprobe.hooks.circuits.ports import OpenStep
from beliefprobe.hooks.circuits.secant import Secants, Switch
from beliefprobe.hooks.devices import Limits
from beliefprobe.hooks.gradients import noting
from beliefprobe.hooks.points import Tap
from beliefprobe.hooks.queries import Context, Query
from beliefprobe.hooks.scoring import shared_length
from beliefprobe.hooks.tree import attention
from beliefprobe.hooks.tree.cache import Cache
from beliefprobe.hooks.tree.packing import Pack, first_pack, lanes_to_compute
from beliefprobe.hooks.tree.skipping import sparing
from beliefprobe.hooks.tree.trie import Trie
from beliefprobe.hooks.unembedding import scoring

Points = dict[str, list[Tensor]]  # by hook point and layer: (1, row, width)


@dataclass(frozen=True)
class Pair:
    """Some texts, such as the forks of a question, and for each a counterfactual of equal length.
    Texts that start alike must have counterfactuals that do."""

    real: Sequence[np.ndarray]
    other: Sequence[np.ndarray]
    candidates: Sequence[int]  # the next tokens that are scored

    @cached_property
    def start(self) -> int:
        """The position of its first row."""
        both = zip(self.real, self.other, strict=True)
        return min(int(np.append(one[:-1] != two[:-1], True).argmax()) for one, two in both)

    @cached_property
    def rows(self) -> int:
        ends = sorted(text[self.start :].tolist() for text in self.real)
        return sum(map(len, ends)) - sum(map(shared_length, pairwise(ends)))


class Pass(NamedTuple):
    logprobs: Tensor  # (text, candidate), among the candidates
    points: Points
    ports: dict[tuple[int, str], Tensor]  # if it has a graph: see `OpenStep.inputs`


class Interchange:
    """Made by `Engine.interchanges`. The texts of all its pairs stand one after another."""

    def __init__(
        self, anatomy: Anatomy, limits: Limits, pairs: Sequence[Pair], *, can_skip: bool
    ) -> None:
        self.anatomy, self.pairs, self.parts = anatomy, pairs, parts_of(anatomy)
        self._network, self._can_skip = anatomy.network, can_skip
        self._kernels = standins.fused(self._network.model, self._network.dtype)
        self._taps = {hook: anatomy.taps(hook) for hook in ("z", "mlp_out")}
        self._taps["resid_pre"] = [Tap(block, at_input=True) for block in self._network.blocks]
        self.askers = np.repeat(range(len(pairs)), [len(x.real) for x in pairs])  # (text,)
        self._wanted = np.array([x.candidates for x in pairs])[self.askers]

        trie, self._cache = Trie(), Cache()
        starts = [trie.insert(Query(x.real[0][: x.start])) for x in pairs if x.start]
        texts = [trie.insert(x) for i, pair in enumerate(pairs) for x in _queries(pair, i)]
        self._capacity = trie.capacity
        self._compute(starts, trie.computed, limits)
        self._pack = Pack(lanes_to_compute(texts, trie.computed), tile_cells=limits.tile_cells)
        rows, others, readers = np.zeros((3, trie.capacity), dtype=np.int64)
        rows[self._pack.slots] = np.arange(len(self._pack.slots))
        for i, other in enumerate(text for pair in pairs for text in pair.other):
            others[texts[i].slots], readers[texts[i].slots] = other, i
        self._others, self._ends = others[self._pack.slots], rows[[x.slots[-1] for x in texts]]
        # For each row: a text that runs through it, its position there, and its pair.
        self.texts, self.positions = readers[self._pack.slots], self._pack.positions
        self.owners = self.askers[self.texts]

    @cached_property
    def real(self) -> Pass:
        with torch.no_grad():
            return self._noted(self._pack.tokens, self._step())

    @cached_property
    def other(self) -> Pass:
        with torch.no_grad():
            return self._noted(self._others, self._step())

    def differentiable(self, switch: Switch) -> Pass:
        """The real texts with torch's graph, which leads back to the states of the rows."""
        secants = Secants(self._network.model, switch)
        with standins.standing_in(secants.norms), self._network.frozen():
            with torch.no_grad():
                self.other = self._noted(self._others, self._step(secants=secants))
            with torch.enable_grad():
                step = self._step(secants=secants)
                found = self._noted(self._pack.tokens, step, "attn_out", "resid_post")
        states = {hook: [x.detach() for x in found.points[hook]] for hook in self._taps}
        self.real = Pass(found.logprobs.detach(), states, {})
        return found

    def change(self, hook: str, layer: int) -> Tensor:
        """The counterfactuals' state less the real one, in float32."""
        return self.other.points[hook][layer].float() - self.real.points[hook][layer]

    @torch.no_grad()
    def patched(self, chosen: np.ndarray) -> Tensor:
        """Log-probabilities, when the `chosen` parts give the counterfactual's output at all rows.

        That is (part,), or (pair, part) if each pair has its own.
        """
        by_row = np.broadcast_to(chosen, (len(self.pairs), len(self.parts)))[self.owners]
        layers = by_row[:, 1:].reshape(len(by_row), -1, self.anatomy.heads + 1).swapaxes(0, 1)
        step, first = self._step(), max(0, self.parts[by_row.any(0).argmax()].layer)
        other, skipped = self.other.points, self._skipping(step, first)
        with ExitStack() as stack:
            for layer, own in enumerate(layers):
                for hook, mask in (("z", own[:, :-1]), ("mlp_out", own[:, -1:])):
                    if mask.any():
                        take = partial(_take, other[hook][layer], mask)
                        stack.enter_context(self._taps[hook][layer].rewrite(take))
            stack.enter_context(standins.standing_in(skipped))
            return self._score(np.where(by_row[:, 0], self._others, self._pack.tokens), step)

    @torch.no_grad()
    def path_patched(self, source: Part, port: Port) -> Tensor:
        """Log-probabilities, when that one port reads the counterfactual's output of the source.

        The port's block runs twice, so that the model's own norms and rotations make the graft.
        """
        step, block, change = self._step(), self._network.blocks[port.layer], self._write(source)
        forward = block.forward

        def twice(state: Tensor, *rest: Any, **options: Any) -> Any:
            forward(state + change.to(state), *rest, **options)
            step.layer = port.layer
            step.grafts = {port: step.inputs[port.layer, port.kind][:, port.head]}
            return forward(state, *rest, **options)

        with standins.standing_in({**self._skipping(step, port.layer), block: twice}):
            return self._score(self._pack.tokens, step)

    def _write(self, source: Part) -> Tensor:
        """How much more that part alone adds to the residual stream in the counterfactuals."""
        if source == TOKENS:
            return self.change("resid_pre", 0)
        if source.head is None:
            return self.change("mlp_out", source.layer)
        real, other = (x.points["z"][source.layer] for x in (self.real, self.other))
        mask = np.arange(self.anatomy.heads)[None] == source.head
        with self._network.inference("eager"):
            after, before = (
                written(self.anatomy, source.layer, z) for z in (_take(other, mask, real), real)
            )
        return after.float() - before

    def _step(self, pack: Pack | None = None, secants: Secants | None = None) -> OpenStep:
        """Each pass writes over the rows' keys and values, and must not tie them to its graph."""
        for store in (self._cache.keys, self._cache.values):
            store.layers = {layer: x.detach() for layer, x in store.layers.items()}
        return OpenStep(pack or self._pack, self._cache, self._capacity, secants)

    @torch.no_grad()
    def _compute(self, starts: Sequence[Context], computed: np.ndarray, limits: Limits) -> None:
        lanes, first = lanes_to_compute(starts, computed), np.zeros(1, dtype=int)
        while lanes:
            count = first_pack(lanes, limits.pack_tokens)
            pack, lanes = Pack(lanes[:count], tile_cells=limits.tile_cells), lanes[count:]
            self._run(pack.tokens, pack.positions, self._step(pack), first, self._wanted[:1])
            computed[pack.slots] = True

    def _noted(self, tokens: np.ndarray, step: OpenStep, *more: str) -> Pass:
        taps = self._taps | {hook: self.anatomy.taps(hook) for hook in more}
        with noting(self._network, taps) as points:
            logprobs = self._score(tokens, step, whole=True)
        return Pass(logprobs, points, step.inputs if torch.is_grad_enabled() else {})

    def _skipping(self, step: OpenStep, first: int) -> standins.Forwards:
        """Stand-ins for the blocks below that layer, in a pass that leaves them as they are."""
        if not (first and self._can_skip):
            return {}
        step.layer, state = first, self.real.points["resid_pre"][first]
        return dict.fromkeys(self._network.blocks[:first], lambda *_, **__: state)

    def _score(self, tokens: np.ndarray, step: OpenStep, whole: bool = False) -> Tensor:
        return self._run(tokens, self.positions, step, self._ends, self._wanted, whole)

    def _run(
        self,
        tokens: np.ndarray,
        positions: np.ndarray,
        step: OpenStep,
        ends: np.ndarray,
        wanted: np.ndarray,
        whole: bool = False,
    ) -> Tensor:
        """Unless it is to be `whole`, the last block finishes only the rows that are read."""
        network, blocks = self._network, self._network.blocks

        def attended() -> bool:
            return step.layer == len(blocks)

        with (
            step.active(),
            standins.standing_in(self._kernels),
            nullcontext() if whole else sparing(blocks[-1], ends.tolist(), len(tokens), attended),
            network.inference(attention.NAME),
            scoring(network, wanted, True, ends) as score,
        ):
            logprobs = score(network.inputs(tokens, positions), np.arange(len(ends)))
        network.tokens_computed += len(tokens)
        if not logprobs.isfinite().all():
            raise FloatingPointError("The model gave NaN or infinity. Try the dtype float32.")
        return logprobs


def batched(pairs: Iterable[Pair], rows: int, most: int | None) -> Iterator[list[Pair]]:
    """At least one at a time. A token before the rows keeps far less, but is counted too."""
    batch: list[Pair] = []
    for pair in pairs:
        size = sum(x.rows + x.start / 16 for x in (*batch, pair))
        if batch and (len(batch) == most if most else size > rows):
            yield batch
            batch = []
        batch.append(pair)
    yield batch


def _queries(pair: Pair, index: int) -> Iterator[Query]:
    """The spans keep one pair's rows apart from another's, even if their tokens are the same."""
    for text in pair.real:
        yield Query(text, spans=(np.arange(len(text)) >= pair.start) * (index + 1))


def _take(other: Tensor, mask: np.ndarray, state: Tensor) -> Tensor:
    """The `mask` is (row, head), with one column for a state that has no heads."""
    chosen = torch.as_tensor(mask, device=state.device)[..., None]
    theirs, own = (x.flatten(0, -2).unflatten(1, (mask.shape[1], -1)) for x in (other, state))
    return torch.where(chosen, theirs, own).reshape(state.shape)
