"""Which steps of a forward pass are rounded to 16 bits. The weights are left as they are.

*Mixed* arithmetic is float32 in all but the large matrix products, which have a dtype of their own.
One block's weights are converted at a time, so float32 products fit wherever the model does.

Without it a model computes in its own dtype, except that attention scores are never rounded.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import Conv1D

from beliefprobe.hooks.standins import Forwards, standing_in

_THIN = 8  # A matrix this many times narrower than the model, such as a router, stays in float32.
_PRODUCTS = {"matmul", "__matmul__", "bmm", "baddbmm"}
_Buffers = dict[int, Tensor]  # for converted weights, by their place among a module's


class _Conversion(NamedTuple):
    owner: nn.Module
    name: str
    dtype: torch.dtype


class Mixed:
    """`originals` stand in for quantised matrices, which have no weights to convert."""

    def __init__(
        self,
        model: Any,
        blocks: Sequence[nn.Module],
        d_model: int,
        products: torch.dtype,
        originals: Forwards | None = None,
    ) -> None:
        self.products, self._originals, self._blocks = products, originals or {}, set(blocks)
        modules, head = dict(model.named_modules()), model.get_output_embeddings()
        self._embeddings: list[nn.Module] = [
            x for x in modules.values() if isinstance(x, nn.Embedding)
        ]
        self._narrow: set[nn.Module] = set()
        if products != torch.float32:
            self._narrow = {x for name, x in modules.items() if _multiplies(name, x, d_model)}
        inside = {module for block in blocks for module in block.modules()}
        groups = {x: [x] for x in modules.values() if x not in inside}
        groups |= {block: list(block.modules()) for block in blocks}
        self._conversions = {x: own for x, group in groups.items() if (own := self._needed(group))}
        # Some models round the head's input to the dtype of its weights, before they call it.
        self._throughout = [] if head in self._narrow else self._conversions.pop(head, [])

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(_converted(self._throughout, {}))
            narrow = {x: partial(_narrowly, self.products, x.forward) for x in self._narrow}
            wide = {x: partial(_looked_up, x, x.forward) for x in self._embeddings}
            stack.enter_context(standing_in({**narrow, **wide, **self._originals}))
            shared: _Buffers = {}  # Blocks take turns. Fresh memory for each is slow on a CPU.
            sharing = set() if torch.is_grad_enabled() else self._blocks  # Backward needs them all.
            converting = {
                unit: partial(_with, own, shared if unit in sharing else {}, unit.forward)
                for unit, own in self._conversions.items()
            }
            stack.enter_context(standing_in(converting))
            yield

    def converted(self, block: nn.Module) -> AbstractContextManager[None]:
        """Its weights as they are during its forward pass, for calling a module inside it."""
        return _converted(self._conversions.get(block, []), {})

    def _needed(self, modules: Sequence[nn.Module]) -> list[_Conversion]:
        found = []
        for module in (x for x in modules if not isinstance(x, nn.Embedding)):
            dtype = self.products if module in self._narrow else torch.float32
            for name, weight in module.named_parameters(recurse=False):
                if weight.is_floating_point() and weight.dtype != dtype:
                    found.append(_Conversion(module, name, dtype))
        return found


def _multiplies(name: str, module: nn.Module, d_model: int) -> bool:
    """A large matrix, or the stacked matrices of a mixture of experts."""
    if isinstance(module, nn.Linear | Conv1D):
        return _THIN * min(module.weight.shape) > d_model
    return name.endswith(".experts") and any(x.ndim == 3 for x in module.parameters(recurse=False))


def _narrowly(
    dtype: torch.dtype, forward: Callable[..., Tensor], x: Tensor, *rest: Any, **options: Any
) -> Tensor:
    return forward(x.to(dtype), *rest, **options).float()


def _looked_up(table: Any, forward: Callable[..., Tensor], *inputs: Any, **options: Any) -> Tensor:
    """Gemma scales what it looks up, which must wait until that is float32."""
    if not hasattr(table, "scalar_embed_scale"):
        return forward(*inputs, **options).float()
    own = table.embed_scale
    try:
        table.embed_scale = torch.ones_like(own)
        return forward(*inputs, **options).float() * table.scalar_embed_scale
    finally:
        table.embed_scale = own


def _with(
    conversions: Sequence[_Conversion],
    buffers: _Buffers,
    forward: Callable[..., Any],
    /,
    *inputs: Any,
    **options: Any,
) -> Any:
    with _converted(conversions, buffers):
        return forward(*inputs, **options)


@contextmanager
def _converted(conversions: Sequence[_Conversion], buffers: _Buffers) -> Iterator[None]:
    """An offloaded weight has no values yet; accelerate gives it them in the dtype that it has."""
    originals = [getattr(owner, name) for owner, name, _ in conversions]
    try:
        for i, ((owner, name, dtype), weight) in enumerate(
            zip(conversions, originals, strict=True)
        ):
            if torch.is_grad_enabled() and weight.requires_grad and not weight.is_meta:
                vars(owner)[name] = weight.to(dtype)  # Unlike a parameter, it passes gradients on.
                continue
            held = buffers.get(i)
            if held is None or (held.shape, held.dtype, held.device) != (
                weight.shape,
                dtype,
                weight.device,
            ):
                held = buffers[i] = torch.empty_like(weight, dtype=dtype)
            setattr(owner, name, nn.Parameter(held.copy_(weight.detach()), requires_grad=False))
        yield
    finally:
        for (owner, name, _), weight in zip(conversions, originals, strict=True):
            vars(owner).pop(name, None)
            setattr(owner, name, weight)


@contextmanager
def as_named() -> Iterator[None]:
    """Suspend TF32 and autocast, with which torch rounds float32 products to 10 bits or fewer.

    Training scripts and some containers turn them on for the whole process. No check at load could
    tell, as both of its sides would be rounded.
    """
    backends: Any = torch.backends
    switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    with ExitStack() as stack:
        for switch in switches:
            if (setting := switch.fp32_precision) not in ("none", "ieee"):
                stack.callback(setattr, switch, "fp32_precision", setting)
                switch.fp32_precision = "ieee"
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def float32_scores(blocks: nn.Module) -> Iterator[None]:
    """For a model's own eager attention, which would round its scores before the softmax."""

    def attend(forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        with _Scores():
            return forward(*inputs, **options)

    layers = (x for x in blocks.modules() if "Attention" in type(x).__name__)
    with standing_in({layer: partial(attend, layer.forward) for layer in layers}):
        yield


class _Scores(TorchFunctionMode):
    """One call of an attention layer. Its batched products before the softmax are the scores.

    Each family spells attention in its own way, and some offer no interface to replace it.
    """

    _weighed = False

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name == "softmax":
            self._weighed = True
        elif name in _PRODUCTS and (last := kwargs.get("batch2", args[-1])).ndim > 2:
            cast = partial(_cast, last.dtype if self._weighed else torch.float32)
            args, kwargs = list(map(cast, args)), {key: cast(x) for key, x in kwargs.items()}
        elif name == "linear" and args[1].is_floating_point():  # Linear attention has no softmax.
            args = [args[0].to(args[1].dtype), *args[1:]]
        return func(*args, **kwargs)


def _cast(dtype: torch.dtype, value: Any) -> Any:
    return value.to(dtype) if isinstance(value, Tensor) else value
