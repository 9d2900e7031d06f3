"""The plain path: one ordinary transformers pass for each query, with eager attention.

It serves the models that the tree cannot, and is the reference that the tree is checked against.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.network import Network, Pass, Taps
from beliefprobe.hooks.queries import Attention, Context, Query, Reading

_ATTENTION_TYPES = {"attention", "full_attention", "sliding_attention", "chunked_attention"}


class Plain:
    def __init__(self, network: Network, *, n_spans: int = 0, taps: Taps | None = None) -> None:
        self._network, self._n_spans, self._taps = network, n_spans, taps

    def read(self, queries: Sequence[Query]) -> list[Reading]:
        for query in queries:
            self._network.check(query, self._n_spans)
        return [self._read(query) for query in queries]

    def attention_received(self, tokens: np.ndarray) -> Tensor:
        self._network.check(Query(tokens), 0)
        weights = self._weights(self._forward(tokens, (), attention=True))
        if not weights:
            raise ValueError("This model gives no attention weights.")
        return torch.stack([w.sum(1, dtype=torch.float32).cpu() for w in weights.values()])

    def attention_layers(self, tokens: np.ndarray) -> list[int]:
        """The blocks that give attention weights. Refuses a model in which they look ahead."""
        weights = self._weights(self._forward(tokens, (), attention=True))
        if any(layer.triu(1).any() for layer in weights.values()):
            raise ValueError(
                f"{type(self._network.model).__name__} is not a causal language model: "
                "its tokens attend to later ones."
            )
        return list(weights)

    def _read(self, query: Query) -> Reading:
        tokens, spans = query.text()
        result = self._forward(tokens, query.candidates, attention=self._n_spans > 0)
        points = {name: states[0] for name, states in result.points.items()}
        own = path = None
        if weights := self._weights(result):
            member = torch.eye(self._n_spans)[spans]
            by_query = [_by_span(layer.float().cpu(), member) for layer in weights.values()]
            received, uniform = (torch.stack(parts) for parts in zip(*by_query, strict=True))
            last = received[:, :, -1].to(points["resid_post"].dtype, copy=True)
            own = Attention(last, uniform[:, -1].clone())
            path = Attention(received.sum(2), uniform.sum(1)) if query.whole_path else None
        logprobs = result.logprobs[0] if query.candidates else torch.empty(0)
        context = Context(tokens, spans, slots=np.full_like(tokens, -1))
        return Reading(context, points, logprobs, own, path)

    def _forward(self, tokens: np.ndarray, candidates: tuple[int, ...], *, attention: bool) -> Pass:
        last = len(tokens) - 1
        return self._network.forward(
            tokens,
            rows=[last],
            scored=[(last, candidates)] if candidates else [],
            attention="eager",
            taps=self._taps,
            output_attentions=attention,
        )

    def _weights(self, result: Pass) -> dict[int, Tensor]:
        """(head, query, key) by block. Empty if it is unclear which block gave which."""
        layers = list(range(len(self._network.blocks)))
        given = [weights for weights in result.attentions if weights is not None]
        if len(given) != len(layers):
            types = getattr(self._network.config, "layer_types", None) or ()
            layers = [layer for layer, kind in enumerate(types) if kind in _ATTENTION_TYPES]
        if len(given) != len(layers):
            return {}
        return {layer: weights[0] for layer, weights in zip(layers, given, strict=True)}


def _by_span(weights: Tensor, member: Tensor) -> tuple[Tensor, Tensor]:
    """(head, query, span), and (query, span) for uniform attention.

    The mask is read off the weights: a key is hidden if every head gives it exactly zero.
    """
    counts = (weights > 0).any(0).float() @ member
    return weights @ member, counts / counts.sum(-1, keepdim=True)
