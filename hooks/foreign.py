"""What a user has done to the model: hooks of their own, and modules that they have replaced.

The tree hands a hook the new tokens of many texts as one sequence. That is right only for a hook
that treats each token alone and alike, so each hook is tried on a plain pass before the tree is.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import recursively_apply
from torch import Tensor, nn

from beliefprobe.errors import InputError
from beliefprobe.hooks import compat
from beliefprobe.hooks.devices import is_out_of_memory
from beliefprobe.hooks.network import Network
from beliefprobe.hooks.queries import Ask

_SCORED = 3  # rows that reach the head
_ROUNDING = 1e-5  # of a row in float32, when the same sums are taken in another order
_KNOWN = ("transformers.", "beliefprobe.")  # Their hooks are not a user's.


class _Hook(NamedTuple):
    place: str
    table: compat.HookTable  # in which torch keeps it
    key: int


class Foreign:
    def __init__(self, network: Network, tokens: np.ndarray) -> None:
        """`tokens` are any short text."""
        self._network, self._tokens = network, tokens
        self._loaded = {name: _parts(x) for name, x in network.model.named_modules()}
        self._tried: dict[tuple[int, ...], tuple[int, str | None]] = {}

    def fault(self, length: int) -> str | None:
        """Why the present hooks rule out the tree for texts of this length, or None."""
        if not (hooks := list(self._hooks())):
            return None
        length = min(max(length, len(self._tokens)), self._network.context_length or 2**62)
        keys = tuple(hook.key for hook in hooks)
        reached, fault = self._tried.get(keys, (0, None))
        if reached < length and not fault:
            self._tried = {keys: (length, fault := self._try(hooks, length))}
        return fault

    def refuse_if_changed(self) -> None:
        """The checks at load, and the places at which we read, are those of the modules then."""
        for name, module in self._network.model.named_modules():
            if self._loaded.get(name) != _parts(module):
                raise InputError(
                    f"{name or 'The model'} ({type(module).__name__}) was put in, or given another "
                    "forward pass, after loading. Pass the changed model to `load` again."
                )

    def _hooks(self) -> Iterator[_Hook]:
        tables = [("all modules", table) for table in compat.global_hooks()]
        for name, (module, _) in self._loaded.items():
            place = name or "the model"
            tables += [(place, compat.pre_hooks(module)), (place, compat.post_hooks(module))]
        for place, table in tables:
            for key, hook in table.items():
                if not str(getattr(hook, "__module__", "")).startswith(_KNOWN):
                    yield _Hook(place, table, key)

    def _try(self, hooks: list[_Hook], length: int) -> str | None:
        suspects: list[str] = []

        def watched(place: str, hook: Callable[..., Any], module: nn.Module, *given: Any) -> Any:
            rows = _SCORED if module is self._network.head else length
            if not _treats_rows_alone(partial(hook, module), given, rows):
                suspects.append(place)
            return hook(module, *given)

        scored = [(row, Ask((0,))) for row in range(_SCORED)]
        try:
            with _wrapped(hooks, watched):
                tokens = np.resize(self._tokens, length)
                self._network.forward(tokens, rows=[0], scored=scored, attention="eager")
        except Exception as error:  # A hook that is made for one text can fail in any way at all.
            if is_out_of_memory(error):
                raise
            return f"a hook of your own fails on other texts ({type(error).__name__}: {error})"
        if suspects:
            return f"a hook of your own, on {suspects[0]}, depends on the tokens' positions"
        return None


def _parts(module: nn.Module) -> tuple[nn.Module, Any]:
    return module, vars(module).get("forward")


@contextmanager
def _wrapped(hooks: list[_Hook], wrapper: Callable[..., Any]) -> Iterator[None]:
    originals = [hook.table[hook.key] for hook in hooks]
    try:
        for (place, table, key), original in zip(hooks, originals, strict=True):
            table[key] = partial(wrapper, place, original)
        yield
    finally:
        for (_, table, key), original in zip(hooks, originals, strict=True):
            if key in table:  # A hook may remove itself.
                table[key] = original


def _treats_rows_alone(hook: Callable[..., Any], given: tuple[Any, ...], rows: int) -> bool:
    """Whether each row comes out the same when all are moved on by one, and when it is alone."""

    def taken(index: list[int], x: Tensor) -> Tensor:
        if rows not in x.shape:
            return x.clone()
        return x.index_select(x.shape.index(rows), torch.tensor(index, device=x.device))

    def effect(index: list[int]) -> list[Tensor]:
        copies = recursively_apply(partial(taken, index), given)  # It may work in place.
        return _tensors((copies, result if (result := hook(*copies)) is not None else copies))

    whole = effect(every := list(range(rows)))
    for index in ([*every[1:], 0], [rows // 2]):
        found = effect(index)
        expected = [taken(index, x) for x in whole]
        if len(found) != len(expected) or not all(map(_alike, found, expected)):
            return False
    return True


def _tensors(value: Any) -> list[Tensor]:
    """All that lie in it, at any depth."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, Tensor) else []


def _alike(ours: Tensor, theirs: Tensor) -> bool:
    if ours.shape != theirs.shape or torch.equal(ours, theirs) or not ours.is_floating_point():
        return torch.equal(ours, theirs)
    limit = max(torch.finfo(ours.dtype).eps, _ROUNDING) * theirs.float().norm(dim=-1)
    return bool(((ours - theirs).float().norm(dim=-1) <= limit).all())
