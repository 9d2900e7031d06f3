"""The plain path: one ordinary transformers pass for each query, with eager attention.

It serves the models that the tree cannot, and is the reference that the tree is checked against.
Only generation uses the model's own cache, one token at a time, and each cache once: recurrent
layers keep their state in place, and cannot go back.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from beliefprobe.errors import InputError
from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.arithmetic import as_named
from beliefprobe.hooks.editing import EditRows, changing, edit_rows, knock_out
from beliefprobe.hooks.edits import Block
from beliefprobe.hooks.network import Pass
from beliefprobe.hooks.queries import Answer, Attention, Context, Query, Reading, Rows

_UNBLOCKABLE = "This model's attention cannot be blocked: it does not take a mask for each layer."


class Plain:
    def __init__(
        self,
        anatomy: Anatomy,
        *,
        n_spans: int = 0,
        hooks: Sequence[str] = (),
        can_cache: Callable[[], bool] = lambda: False,
    ) -> None:
        self._anatomy, self._network, self._n_spans = anatomy, anatomy.network, n_spans
        self._taps = {hook: anatomy.taps(hook) for hook in hooks}
        self._can_cache = can_cache
        self._caches: WeakKeyDictionary[Context, dict[str, Any]] = WeakKeyDictionary()

    @as_named()
    def read(self, queries: Sequence[Query]) -> list[Reading]:
        for query in queries:
            self._anatomy.check(query, self._n_spans)
        return [self._read(query) for query in queries]

    @as_named()
    def watch(self, tokens: np.ndarray, watcher: Callable[[Rows], None]) -> None:
        self._anatomy.check(Query(tokens), 0)
        _, weights = self._forward(Query(tokens), attention=True)
        if not weights:
            raise InputError("This model gives no attention weights.")
        for layer, matrix in weights.items():
            watcher(Rows(layer, 0, matrix, _visible(matrix), None))

    def _read(self, query: Query) -> Reading:
        tokens, spans = query.text()
        context = Context(tokens, spans, np.full_like(tokens, -1), query.placed)
        attention = self._n_spans > 0 and (query.states or query.whole_path)
        step = query.after and query.luck and len(query.tokens) == 1
        if step and not (attention or query.placed) and self._can_cache():
            result, weights = self._go_on(query, context), dict[int, Tensor]()
        else:
            result, weights = self._forward(query, attention=attention)
        points = {name: x[0].cpu() for name, x in result.points.items() if query.states}
        own = path = None
        if weights and attention:
            member = torch.eye(self._n_spans)[spans]
            by_query = [_by_span(layer.float().cpu(), member) for layer in weights.values()]
            received, uniform = (torch.stack(parts) for parts in zip(*by_query, strict=True))
            own = Attention(received[:, :, -1].clone(), uniform[:, -1].clone())
            path = Attention(received.sum(2), uniform.sum(1)) if query.whole_path else None
        logprobs, reduced = result.answers[0] if query.ask else Answer()
        return Reading(context, points, logprobs, own, path, reduced)

    def _go_on(self, query: Query, context: Context) -> Pass:
        cache = self._caches.pop(query.after, {}) if query.after else {}
        tokens = context.tokens[-1:] if cache else context.tokens
        result = self._pass(tokens, query, cache=cache)
        self._caches[context] = result.cache
        return result

    def _forward(self, query: Query, *, attention: bool) -> tuple[Pass, dict[int, Tensor]]:
        tokens = query.text()[0]
        work = list(edit_rows(query.placed, np.arange(len(tokens))))
        knockouts = self._knockouts(work, len(tokens))
        with changing(work, self._anatomy.taps), ExitStack() as hooks:
            for layer, edges in knockouts.items():
                block, hook = self._network.blocks[layer], partial(_mask, edges)
                hooks.enter_context(block.register_forward_pre_hook(hook, with_kwargs=True))
            result = self._pass(tokens, query, output_attentions=attention or bool(knockouts))
        weights = self._network.attention_weights(result)
        if any(weights[layer].cpu()[edges].any() for layer, edges in knockouts.items()):
            raise InputError(_UNBLOCKABLE)
        return result, weights

    def _pass(self, tokens: np.ndarray, query: Query, **options: Any) -> Pass:
        last = len(tokens) - 1
        scored = [(last, query.ask)] if query.ask else []
        return self._network.forward(
            tokens, rows=[last], scored=scored, attention="eager", taps=self._taps, **options
        )

    def _knockouts(self, work: list[EditRows], length: int) -> dict[int, Tensor]:
        """(head, query, key) by layer."""
        masks: dict[int, np.ndarray] = {}
        positions = np.arange(length)
        for part in (part for part in work if isinstance(part.edit, Block)):
            for layer in part.edit.layers:
                empty = np.zeros((self._anatomy.heads, length, length), dtype=bool)
                knock_out(masks.setdefault(layer, empty), part, positions, positions)
        return {layer: torch.from_numpy(mask) for layer, mask in masks.items()}


def _mask(edges: Tensor, block: nn.Module, inputs: Any, options: dict[str, Any]) -> Any:
    call = inspect.signature(block.forward).bind(*inputs, **options)
    mask = call.arguments.get("attention_mask")
    if not (isinstance(mask, Tensor) and mask.ndim == 4 and mask.is_floating_point()):
        raise InputError(_UNBLOCKABLE)
    call.arguments["attention_mask"] = mask.where(~edges.to(mask.device), -torch.inf)
    return call.args, call.kwargs


def _by_span(weights: Tensor, member: Tensor) -> tuple[Tensor, Tensor]:
    """(head, query, span), and (query, span) for uniform attention."""
    counts = _visible(weights).float() @ member
    return weights @ member, counts / counts.sum(-1, keepdim=True)


def _visible(weights: Tensor) -> Tensor:
    """The mask, read off the weights: a key is hidden if every head gives it exactly zero."""
    return (weights > 0).any(0)
