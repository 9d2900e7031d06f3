"""The attention function that transformers calls while a pack runs through the model.

The model's own modules do everything else. This function stores the new keys and values, lets
each token attend along its own branch, and sums the weights tile by tile, so that no full
attention matrix is ever held.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from beliefprobe.hooks.tree.cache import Cache, Store
from beliefprobe.hooks.tree.layout import LayerKind, Layout, MaskRule, TileLayout
from beliefprobe.hooks.tree.tiling import Tiled

NAME = "token_tree"  # transformers gives a meaning to names with "sdpa", "flash" or "/"
# Arguments that leave the weights alone. The window is already part of the layer's mask.
_HARMLESS = {
    "cache_position",
    "dropout",
    "logits_to_keep",
    "output_attentions",
    "output_hidden_states",
    "output_router_logits",
    "position_ids",
    "return_dict",
    "sliding_window",
    "use_cache",
}

# The layer, the tile, its weights (bundle, head, query, key) and values (bundle, kv_head, key, d).
Observer = Callable[[int, TileLayout, Tensor, Tensor], None]


class UnsupportedError(Exception):
    """The model does something that the tree cannot reproduce exactly."""


class Step:
    """The attention of all layers for one pack."""

    def __init__(
        self, pack: Tiled, store: Cache, *, capacity: int, n_spans: int, observer: Observer | None
    ) -> None:
        self.layer = 0  # the next to be called
        self._store, self._capacity = store, capacity
        self._n_spans, self._observer = n_spans, observer
        self._layout = cache(lambda kind: Layout(pack, kind, n_spans))

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _STEP.set(self)
        try:
            yield
        finally:
            _STEP.reset(token)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        rule: MaskRule,
        scaling: float | None = None,
        softcap: float | None = None,
        s_aux: Tensor | None = None,
    ) -> Tensor:
        """(token, head, d_head) for queries; keys and values may have fewer heads."""
        heads, kv_heads, d_head = query.shape[1], key.shape[1], query.shape[2]
        layout = self._layout(LayerKind(rule, heads, kv_heads, query.device))

        def write(store: Store, new: Tensor) -> Tensor:
            return store.write(self.layer, layout.slots, new, capacity=self._capacity)

        queries = (query.float() * (scaling or d_head**-0.5)).flatten(0, 1)
        keys = write(self._store.keys, key.to(query.dtype)).flatten(0, 1)
        values = write(self._store.values, value.to(query.dtype)).flatten(0, 1)
        outputs, by_span = [], []
        for tile in layout.tiles:
            bundles, _, _, n_keys = tile.shape
            # Heads that share keys share a product, so none is repeated.
            batch = bundles * kv_heads
            q = queries.index_select(0, tile.queries).view(batch, -1, d_head)
            k = keys.index_select(0, tile.keys).view(batch, n_keys, -1)
            v = values.index_select(0, tile.keys).view(batch, n_keys, -1)
            # In 16 bits, a score of 1,000 would be off by up to 2, and its weight sevenfold.
            scores = torch.bmm(q, k.float().mT).view(tile.shape)
            weights = self._weights(scores, tile, softcap, s_aux)
            outputs.append(torch.bmm(weights.view(batch, -1, n_keys).to(v.dtype), v))
            if self._n_spans:
                by_span.append(torch.bmm(weights.view(bundles, -1, n_keys), tile.member))
            if self._observer:
                self._observer(self.layer, tile, weights, v.unflatten(0, (bundles, kv_heads)))
        if self._n_spans:
            write(self._store.received, layout.unpad(by_span))
            write(self._store.uniform, layout.uniform)
        self.layer += 1
        return layout.unpad(outputs)

    def softmax(self, scores: Tensor) -> Tensor:
        return torch.softmax(scores, -1, out=None if scores.requires_grad else scores)

    def _weights(
        self, scores: Tensor, tile: TileLayout, softcap: float | None, sinks: Tensor | None
    ) -> Tensor:
        if softcap:
            scores = softcap * scores.div_(softcap).tanh_()
        scores[..., tile.history :].add_(tile.bias)
        if (knockouts := tile.knockouts(self.layer)) is not None:
            scores.masked_fill_(knockouts, -torch.inf)
        if sinks is None:
            return self.softmax(scores)
        # A sink is one more logit with no value behind it, so these rows sum to less than 1.
        sinks = sinks.to(scores).view(1, -1, 1, 1).expand(*scores.shape[:-1], 1)
        return self.softmax(torch.cat([scores, sinks], -1))[..., :-1].contiguous()


def _attention(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    used = {name: options.pop(name, None) for name in ("scaling", "softcap", "s_aux")}
    if options.pop("is_causal", None) is False or not isinstance(attention_mask, MaskRule):
        raise UnsupportedError("its attention uses a mask of its own")
    if unknown := [k for k, v in options.items() if v is not None and k not in _HARMLESS]:
        raise UnsupportedError(f"its attention takes the unknown argument '{unknown[0]}'")
    q, k, v = (x[0].transpose(0, 1) for x in (query, key, value))
    return _STEP.get().attend(q, k, v, attention_mask, **used)[None], None


def _mask(*, mask_function: Callable[..., Tensor], use_vmap: bool = False, **_: Any) -> MaskRule:
    if use_vmap:
        raise UnsupportedError("its mask depends on more than positions")
    return MaskRule(mask_function)


_STEP: ContextVar[Step] = ContextVar("step")
AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, _mask)
