"""One hooked forward pass of a Hugging Face model, which leaves the model as it found it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn
from transformers import PreTrainedConfig

from beliefprobe.errors import InputError
from beliefprobe.hooks import compat
from beliefprobe.hooks.arithmetic import Mixed, as_named, float32_scores
from beliefprobe.hooks.points import Tap
from beliefprobe.hooks.queries import Answer, Ask, Query
from beliefprobe.hooks.standins import Forwards

# The likeliest tokens hold nearly all of the softmax's denominator, so they are made exact too.
_EXACT_TOP = 32
_CHUNK = 64  # rows at a time: fresh memory for a whole pack's vocabulary costs more than the sums
_ATTENTION_TYPES = {"attention", "full_attention", "sliding_attention", "chunked_attention"}
Taps = Mapping[str, Sequence[Tap]]  # by hook point, one for each block


@dataclass(frozen=True)
class Pass:
    points: dict[str, Tensor]  # (row, layer, ...) by hook point, on the model's device
    answers: list[Answer]  # one for each ask
    attentions: Sequence[Tensor | None]  # (1, head, pos, pos) by layer, if the model gave them
    cache: dict[str, Any]  # the model's own, as the argument with which to go on from here


class Network:
    """A causal language model, seen as a stack of blocks and a head.

    With a dtype for its `products`, its arithmetic is mixed. Without, it is the model's own.
    """

    def __init__(self, model: Any, products: torch.dtype | None = None) -> None:
        self.model = model
        self.config = model.config.get_text_config(decoder=True)
        self.blocks = _find_blocks(model, self.config.num_hidden_layers)
        self.resid_post = {"resid_post": [Tap(block) for block in self.blocks]}
        self.head = model.get_output_embeddings()
        self.vocabulary: int = self.config.vocab_size
        limits = (getattr(self.config, x, None) for x in ("max_position_embeddings", "max_seq_len"))
        self.context_length: int | None = next(filter(None, limits), None)
        configs = (getattr(module, "config", None) for module in model.modules())
        self._configs = list(
            {id(c): c for c in configs if isinstance(c, PreTrainedConfig)}.values()
        )
        device = model.get_input_embeddings().weight.device
        self.input_device = torch.device("cpu") if device.type == "meta" else device
        self.devices = [self.input_device]  # of each block's output, once there has been a pass
        self._own_dtype = torch.float32  # the same, of the head's input
        self.mixed = self._mixing(products) if products else None
        self.tokens_computed = 0

    @property
    def device(self) -> torch.device:
        return self.devices[0]

    @property
    def dtype(self) -> torch.dtype:
        """Of its products. Its residual stream may be wider."""
        return self.products or self._own_dtype

    @property
    def products(self) -> torch.dtype | None:
        """Their dtype, if its arithmetic is mixed."""
        return self.mixed.products if self.mixed else None

    @property
    def quantised(self) -> bool:
        return bool(getattr(self.model.config, "quantization_config", None))

    @contextmanager
    def mixing(self, products: torch.dtype, originals: Forwards | None = None) -> Iterator[None]:
        """Mixed arithmetic, for a while. A reader must not outlive it."""
        before = self.mixed
        try:
            self.mixed = self._mixing(products, originals)
            yield
        finally:
            self.mixed = before

    def _mixing(self, products: torch.dtype, originals: Forwards | None = None) -> Mixed:
        return Mixed(self.model, list(self.blocks), self.config.hidden_size, products, originals)

    def check(self, query: Query, n_spans: int) -> None:
        """Refuse a query that the model would misread or crash on."""
        tokens, spans = query.text()
        if not len(query.tokens):
            raise InputError("A query needs at least one token.")
        self.check_length(len(tokens), "The text")
        self.check_ids(np.append(tokens, query.candidates))
        if spans.shape != tokens.shape or spans.min() < 0 or spans.max() >= (n_spans or np.inf):
            raise ValueError(f"Each token needs one span, in 0..{n_spans - 1}.")

    def check_ids(self, ids: np.ndarray) -> None:
        if ids.min() < 0 or ids.max() >= self.vocabulary:
            raise InputError(f"Token ids must lie in 0..{self.vocabulary - 1} for this model.")

    def check_length(self, tokens: int, what: str, fix: str = "") -> None:
        if self.context_length and tokens > self.context_length:
            raise InputError(
                f"{what} takes {tokens} tokens, but the model's context holds "
                f"{self.context_length}. {fix}".strip()
            )

    def inputs(
        self,
        tokens: np.ndarray,
        positions: np.ndarray | None = None,
        cache: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """The model's arguments for one sequence."""
        ids = torch.as_tensor(tokens, device=self.input_device)[None]
        # Without a mask, transformers takes every jump in the positions for a new document.
        inputs: dict[str, Any] = {"attention_mask": torch.ones_like(ids), "use_cache": False}
        if cache is not None:
            inputs = {**cache, "use_cache": True}
        if positions is not None:
            inputs["position_ids"] = torch.as_tensor(positions, device=ids.device)[None]
        return inputs | {"input_ids": ids}

    @torch.inference_mode()
    @as_named()
    def forward(
        self,
        tokens: np.ndarray,
        *,
        rows: Sequence[int],
        scored: Sequence[tuple[int, Ask]],
        attention: str,
        positions: np.ndarray | None = None,
        taps: Taps | None = None,
        output_attentions: bool = False,
        cache: Mapping[str, Any] | None = None,
    ) -> Pass:
        """Run one sequence. Keep resid_post and `taps` at `rows`; answer each (row, ask).

        With a `cache`, the model uses its own: an empty one starts it, and a pass's goes on.
        """
        inputs, device = self.inputs(tokens, positions, cache), self.input_device
        if output_attentions:
            inputs["output_attentions"] = True
        asks = [ask for _, ask in scored]
        width = max((len(ask.candidates) for ask in asks), default=0)
        padded = np.array([np.resize(ask.candidates, width) for ask in asks], dtype=np.int64)
        wanted = torch.as_tensor(padded.reshape(len(asks), width), device=device)
        read = torch.tensor(rows, dtype=torch.long, device=device)
        narrow = (
            bool(asks)
            and self.head_is_plain
            and all(ask.relative and not ask.reduce for ask in asks)
        )

        with (
            self.inference(attention),
            _keeping({**self.resid_post, **(taps or {})}, read, len(tokens)) as kept,
            self._exact_head([row for row, _ in scored], wanted, narrow=narrow),
        ):
            output = self.model(**inputs)
        self.tokens_computed += len(tokens)
        self.devices = [state.device for state in kept["resid_post"]]

        points = {
            name: torch.stack([state.to(self.device) for state in states], dim=1)
            for name, states in kept.items()
        }
        logits = output.logits[0].float()
        logprobs = logits if narrow else torch.log_softmax(logits, -1, out=logits)
        chosen = logprobs.gather(1, wanted.to(logprobs.device)).cpu()
        # One NaN spoils its whole row.
        _check_finite(points["resid_post"], chosen * 0 if narrow else logprobs[:, :1], self.dtype)
        own = (row[: len(ask.candidates)] for row, ask in zip(chosen, asks, strict=True))
        answers = [
            Answer(row.log_softmax(0) if ask.relative else row.clone(), reduced)
            for row, ask, reduced in zip(own, asks, _reduced(logprobs, asks), strict=True)
        ]
        carried = {name: output[name] for name in compat.cache_names() if name in output}
        return Pass(points, answers, getattr(output, "attentions", None) or (), carried)

    def attention_weights(self, result: Pass) -> dict[int, Tensor]:
        """(head, query, key) by block. Empty if it is unclear which block gave which."""
        layers = list(range(len(self.blocks)))
        given = [weights for weights in result.attentions if weights is not None]
        if len(given) != len(layers):
            types = getattr(self.config, "layer_types", None) or ()
            layers = [layer for layer, kind in enumerate(types) if kind in _ATTENTION_TYPES]
        if len(given) != len(layers):
            return {}
        return {layer: weights[0] for layer, weights in zip(layers, given, strict=True)}

    @contextmanager
    def inference(self, attention: str) -> Iterator[None]:
        settings = [compat.attention_of(config) for config in self._configs]
        training = [module for module in self.model.modules() if module.training]
        try:
            for module in training:
                module.training = False
            for config in self._configs:
                compat.set_attention(config, attention)
            with as_named(), self._arithmetic(attention):
                yield
        finally:
            for config, setting in zip(self._configs, settings, strict=True):
                compat.set_attention(config, setting)
            for module in training:
                module.training = True

    def weights_of(self, layer: int) -> AbstractContextManager[None]:
        """Within `inference`, lets a module of that block be called on its own."""
        return self.mixed.converted(self.blocks[layer]) if self.mixed else nullcontext()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """For gradients of states alone. Otherwise every product would keep its input."""
        with ExitStack() as stack:
            for weight in self.model.parameters():
                if weight.requires_grad:
                    stack.callback(weight.requires_grad_, True)
                    weight.requires_grad_(False)
            yield

    def _arithmetic(self, attention: str) -> AbstractContextManager[None]:
        if self.mixed:
            return self.mixed.active()
        if attention == "eager" and self.dtype != torch.float32:
            return float32_scores(self.blocks)
        return nullcontext()

    @property
    def head_is_plain(self) -> bool:
        """Adapted, quantised or hooked, a head is not just its weights."""
        hooked = compat.pre_hooks(self.head) or compat.post_hooks(self.head)
        return type(self.head) is nn.Linear and not hooked

    @contextmanager
    def _exact_head(self, rows: list[int], wanted: Tensor, *, narrow: bool) -> Iterator[None]:
        """Unembed only `rows`, with the logits that matter in full precision. If `narrow`, only the
        `wanted` logits are computed, and the others are 0.

        These are hooks, so that whatever the model does to its logits afterwards still happens.
        """

        states: list[Tensor] = []

        def select(_head: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            if not self.mixed:
                self._own_dtype = inputs[0].dtype
            states.append(inputs[0][:, rows])
            return states[-1][:, : 0 if narrow else None]

        def refine(head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
            if type(head) is not nn.Linear:  # Adapted or quantised, it is not just its weights.
                return logits.float()
            ids = wanted.to(logits.device)
            if narrow:
                inputs, logits = (states[-1],), logits.new_zeros(1, len(rows), logits.shape[2])
            else:
                top = logits[0].topk(min(_EXACT_TOP, logits.shape[2]), sorted=False).indices
                ids = torch.cat([ids, top], dim=1)
            logits = logits[0].float()
            # GPT-2's logits are small differences of large terms: summed in float32, they move a
            # probability by 2e-4. MPS has no float64.
            wide = torch.float32 if logits.is_mps else torch.float64
            with align_module_device(head):
                chunks = (x.split(_CHUNK) for x in (ids, inputs[0][0], logits))
                for own, state, out in zip(*chunks, strict=True):
                    weights = head.weight[own].to(wide)
                    exact = torch.einsum("rcd,rd->rc", weights, state.to(weights))
                    if head.bias is not None:
                        exact += head.bias[own]
                    out.scatter_(1, own, exact.to(out))
            return logits[None]

        with (
            self.head.register_forward_pre_hook(select),
            self.head.register_forward_hook(refine, prepend=True),
        ):
            yield


@contextmanager
def _keeping(taps: Taps, rows: Tensor, length: int) -> Iterator[dict[str, list[Tensor]]]:
    kept: dict[str, list[Tensor]] = {name: [] for name in taps}

    def keep(name: str, tap: Tap, _module: nn.Module, inputs: Any, output: Any) -> None:
        state = tap.read(inputs, output)
        if state.ndim > 3:
            raise InputError("This model's blocks do not pass on a single residual stream.")
        if state.shape[:-1].numel() != length:
            raise InputError("This model adds tokens of its own, as a tuned prompt does.")
        state = state.flatten(0, -2).index_select(0, rows.to(state.device))
        kept[name].append(state.unflatten(1, (tap.heads, -1)) if tap.heads else state)

    with ExitStack() as hooks:
        for name, by_block in taps.items():
            for tap in by_block:
                hooks.enter_context(tap.module.register_forward_hook(partial(keep, name, tap)))
        yield kept


def _reduced(logprobs: Tensor, asks: Sequence[Ask]) -> list[Tensor]:
    """Each function gets the rows that ask for it, many at a time."""
    found, rows = [Answer().reduced] * len(asks), defaultdict(list)
    for row, ask in enumerate(asks):
        rows[ask.reduce, len(ask.luck)].append(row)
    for (reduce, lucky), own in rows.items():
        if reduce:
            index = torch.tensor(own, device=logprobs.device)
            luck = logprobs.new_tensor([asks[row].luck for row in own])
            chunks = (logprobs.index_select(0, some) for some in index.split(_CHUNK))
            parts = list(map(reduce, chunks, luck.split(_CHUNK)) if lucky else map(reduce, chunks))
            for row, value in zip(own, torch.cat(parts).cpu(), strict=True):
                found[row] = value
    return found


def _find_blocks(model: nn.Module, layers: int) -> nn.ModuleList:
    for module in model.get_decoder().modules():  # type: ignore[operator]
        if isinstance(module, nn.ModuleList) and len(module) == layers:
            return module
    raise InputError(f"Found no stack of {layers} blocks in {type(model).__name__}.")


def _check_finite(resid: Tensor, logprobs: Tensor, dtype: torch.dtype) -> None:
    broken = (~resid.abs().amax(dim=2).isfinite()).any(dim=0).nonzero()  # amax passes on a NaN.
    if len(broken) or logprobs.isnan().any():
        where = f"Layer {int(broken[0])}" if len(broken) else "The model's head"
        fix = "" if dtype == torch.float32 else " Try the dtype float32."
        raise FloatingPointError(f"{where} gave NaN or infinity.{fix}")
