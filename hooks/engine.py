"""A loaded, checked model, and the readers that run it."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from beliefprobe.hooks import selfcheck
from beliefprobe.hooks.devices import Limits, free_memory
from beliefprobe.hooks.network import Network, Taps
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.points import POINTS, find_taps
from beliefprobe.hooks.queries import Query, Reader, Reading
from beliefprobe.hooks.tree import Tree


class Engine:
    """Made by `load`. It changes the model only for the duration of a call."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.revision: str | None = None  # the hub commit, if `load` fetched the model
        self.network = Network(model)
        tokens = selfcheck.sample_tokens(tokenizer.encode(selfcheck.SAMPLE_TEXT))
        self._sample_query, plain = Query(tokens), Plain(self.network, n_spans=1)
        # Sizes, dtype and device come from activations: weights may be quantised or offloaded.
        self.sample: Reading = plain.read([self._sample_query])[0]
        self.dtype = str(self.sample.resid.dtype).removeprefix("torch.")
        self.device = self.network.device
        self.attention_layers = plain.attention_layers(tokens)
        self.limits = Limits.on(self.device)
        self.verdict = selfcheck.check_tree(self.network, self.limits, tokens)

    def plain_reason(self, length: int = 0) -> str | None:
        """Why texts of this length take the plain path, or None if they take the tree."""
        limit = _packable_length(self.network.config)
        if self.verdict.fault is None and limit is not None and length > limit:
            return f"past {limit} tokens, its position encoding depends on the whole batch"
        return self.verdict.fault

    def reader(
        self, *, longest: int, n_spans: int = 0, reserve: int = 0, hooks: Sequence[str] = ()
    ) -> Reader:
        """A reader for texts of up to `longest` tokens, which keeps its tree between calls.

        It reads resid_post, and any other `hooks`. Room for `reserve` tokens is set aside at once,
        which saves copying as the tree grows.
        """
        options: dict[str, Any] = {"n_spans": n_spans, "taps": self._taps(hooks)}
        if self.plain_reason(longest):
            return Plain(self.network, **options)
        return Tree(self.network, self.limits, longest=longest, reserve=reserve, **options)

    def read(
        self, queries: Sequence[Query], *, n_spans: int = 0, hooks: Sequence[str] = ()
    ) -> list[Reading]:
        """Read once, computing what the queries share only once."""
        longest = max((len(query.text()[0]) for query in queries), default=0)
        return self.reader(longest=longest, n_spans=n_spans, hooks=hooks).read(queries)

    def reading_bytes(self, hooks: Sequence[str]) -> int:
        """The size of one token's activations."""
        [sample] = self.read([self._sample_query], hooks=hooks) if hooks else [self.sample]
        return sum(states.nbytes for states in sample.points.values())

    def _taps(self, hooks: Sequence[str]) -> Taps:
        if unknown := set(hooks) - {"resid_post", *POINTS}:
            raise ValueError(f"Unknown hook '{min(unknown)}'. Choose from: {', '.join(POINTS)}.")
        return {name: self._inner_taps[name] for name in hooks if name in POINTS}

    @cached_property
    def _inner_taps(self) -> Taps:
        blocks, attention = list(self.network.blocks), self.sample.attention
        if not attention or len(self.attention_layers) < len(blocks):
            raise ValueError("Not every layer has attention, so the only hook point is resid_post.")
        heads, plain = attention.received.shape[1], Plain(self.network)
        return find_taps(blocks, heads, lambda: plain.read([self._sample_query]))

    def attention_received(self, ids: Sequence[int] | np.ndarray | torch.Tensor) -> np.ndarray:
        """(layer, head, pos): attention summed over queries, for the `attention_layers`."""
        tokens = torch.as_tensor(ids).cpu().numpy()
        if tokens.ndim != 1:
            raise ValueError(f"Give the ids of one text, not an array of shape {tokens.shape}.")
        return self.reader(longest=len(tokens)).attention_received(tokens).numpy()

    def logprobs(self, context: str, continuations: Sequence[str]) -> np.ndarray:
        """log P(context + continuation) − log P(context) for each, with no chat template.

        Each text is tokenised whole, so a token may span the boundary.
        """
        if isinstance(continuations, str):
            raise ValueError("Give a list of continuations, not one string.")
        known = self.tokenizer.encode(context)
        terms = []  # The tokens that both texts start with cancel.
        for i, text in enumerate(self.tokenizer.encode(context + x) for x in continuations):
            start = next(n for n in range(len(known), -1, -1) if text[:n] == known[:n])
            if start == 0:
                raise ValueError("The context must have at least one token of its own.")
            for sign, ids in ((1, text), (-1, known)):
                terms += [(i, sign, Query(ids[:n], (ids[n],))) for n in range(start, len(ids))]
        scores = np.zeros(len(continuations))
        for (i, sign, _), reading in zip(terms, self.read([t[2] for t in terms]), strict=True):
            scores[i] += sign * float(reading.logprobs[0])
        return scores

    def attention_bytes(self, n_spans: int) -> int:
        """The size of one token's `Attention`."""
        return n_spans * sum(part.nbytes for part in self.sample.attention or ())

    def live_tokens(self, n_spans: int = 0) -> int:
        """How many tokens a tree should hold: where speed levels off, or half the free memory."""
        per_token = self.verdict.bytes_per_token + self.attention_bytes(n_spans)
        return min(self.limits.live_tokens, free_memory(self.device) // 2 // max(per_token, 1))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of a sample of every weight, which tells a model from its fine-tunes."""
        digest = hashlib.sha256()
        for weight in self.model.parameters():
            if weight.device.type != "meta":
                sample = weight.detach().flatten()[:: weight.numel() // 257 + 1]
                digest.update(sample.float().cpu().numpy().tobytes())
        return digest.hexdigest()[:16]


def _packable_length(config: Any) -> int | None:
    """The length past which a model reads positions off the batch, unseen by a short check."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    if getattr(config, "attn_temperature_tuning", False):
        return 0  # It scales queries by their index in the packed sequence.
    return None
