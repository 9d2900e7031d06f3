"""Edits as values: what to change, in which layers, at which tokens. A `Query` carries them.

They act in the order given, and only on their own query. Nothing stays on the model.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Literal
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor

from beliefprobe.errors import InputError

Indices = int | Sequence[int] | np.ndarray
Positions = Indices | slice  # A negative one counts from the end of the query's text.
_INDICES = ("layer", "at", "heads", "keys")


@dataclass(frozen=True, eq=False, kw_only=True)
class Edit:
    layer: Indices  # one, or a window
    at: Positions
    heads: Indices | None = None  # default: all

    _TENSORS: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        """Takes copies, so that an edit stays what it was."""
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is MISSING:
                raise InputError(f"{type(self).__name__} needs its {name}.")
            if name in _INDICES and not isinstance(value, slice | None):
                object.__setattr__(self, name, whole_numbers(name, value))
            if name in self._TENSORS and value is not None:
                values = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
                values = values.detach().to("cpu", torch.float32, copy=True).contiguous()
                if not values.isfinite().all():
                    raise InputError(f"{type(self).__name__}'s {name} holds NaN or infinity.")
                object.__setattr__(self, name, values)

    @cached_property
    def layers(self) -> tuple[int, ...]:
        return tuple(whole_numbers("layer", self.layer).tolist())

    @cached_property
    def digest(self) -> int:
        """Equal for edits that do the same wherever they are put, so that they share tokens."""
        digest = hashlib.sha1(type(self).__qualname__.encode(), usedforsecurity=False)
        for value in (getattr(self, field.name) for field in fields(self) if field.name != "at"):
            if callable(value):  # It has no content to compare: only its name can vouch for it.
                value = getattr(self, "name", None) or uuid4().hex
            array = np.asarray(str(value) if value is None else value)
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        return int.from_bytes(digest.digest()[:8])


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(Edit):
    """The tokens `at` cannot attend to the earlier ones among `keys`; before the softmax."""

    keys: Positions


@dataclass(frozen=True, eq=False, kw_only=True)
class Change(Edit):
    """An edit of the state at a hook point: (d_model,), or for z (chosen head, d_head)."""

    hook: str = "resid_post"

    @property
    def by_position(self) -> bool:
        """Whether it does something else at each of its positions."""
        return False

    def __call__(self, state: Tensor, index: np.ndarray) -> Tensor:
        """(row, width) in float32, with heads side by side; `index` is each row's place in `at`."""
        raise NotImplementedError

    def check(self, positions: int, width: int) -> None:
        """Refuse tensors that do not fit a state of this width."""
        for name in self._TENSORS:
            values = getattr(self, name)
            if values is not None and (values.ndim not in (1, 2) or values.shape[-1] != width):
                raise InputError(
                    f"{type(self).__name__}'s {name} has shape {tuple(values.shape)}, but "
                    f"{self.hook} needs ({width},) or (n, {width}) here."
                )


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithValues(Change):
    """Its first tensor is one vector for all positions, or one for each."""

    @property
    def by_position(self) -> bool:
        return getattr(self, self._TENSORS[0]).ndim == 2

    def check(self, positions: int, width: int) -> None:
        super().check(positions, width)
        if self.by_position and (rows := len(getattr(self, self._TENSORS[0]))) != positions:
            raise InputError(f"{type(self).__name__} has {rows} rows for {positions} positions.")

    def _rows(self, state: Tensor, index: np.ndarray) -> Tensor:
        values = getattr(self, self._TENSORS[0])
        return (values[index] if self.by_position else values).to(state)


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(_WithValues):
    vector: Any

    _TENSORS = ("vector",)

    def __call__(self, state: Tensor, index: np.ndarray) -> Tensor:
        return state + self._rows(state, index)


@dataclass(frozen=True, eq=False, kw_only=True)
class Replace(_WithValues):
    values: Any
    subspace: Any = None  # (direction, width): replace only the part in their span

    _TENSORS = ("values", "subspace")

    def __call__(self, state: Tensor, index: np.ndarray) -> Tensor:
        values = self._rows(state, index)
        if self.subspace is None:
            return values.expand_as(state)
        return state + _along(values - state, self.subspace)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectOut(Change):
    """Remove the state's part in the span of `directions`, measured from `centre`.

    With `readouts`, one for each direction, the projection is oblique, as LEACE's is:
    x − (x − centre) readoutsᵀ directions.
    """

    directions: Any
    readouts: Any = None
    centre: Any = None

    _TENSORS = ("directions", "readouts", "centre")

    def __call__(self, state: Tensor, index: np.ndarray) -> Tensor:
        offset = state if self.centre is None else state - self.centre.to(state)
        if self.readouts is None:
            return state - _along(offset, self.directions)
        readouts, directions = (
            torch.atleast_2d(x).to(state) for x in (self.readouts, self.directions)
        )
        return state - offset @ readouts.T @ directions

    def check(self, positions: int, width: int) -> None:
        super().check(positions, width)
        if self.readouts is not None and self.readouts.shape != self.directions.shape:
            raise InputError("ProjectOut needs one of its readouts for each of its directions.")
        if self.centre is not None and self.centre.ndim != 1:
            raise InputError("ProjectOut's centre must be one vector.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Ablate(Change):
    """Set the state to zero, to the mean of `reference`, or to rows of it drawn with `seed`."""

    to: Literal["zero", "mean", "resample"] = "zero"
    reference: Any = None  # (row, width): states from other texts
    seed: int = 0

    _TENSORS = ("reference",)

    @property
    def by_position(self) -> bool:
        return self.to == "resample"

    def __call__(self, state: Tensor, index: np.ndarray) -> Tensor:
        if self.to == "zero":
            return torch.zeros_like(state)
        reference = torch.atleast_2d(self.reference)
        if self.to == "mean":
            return reference.mean(0).to(state).expand_as(state)
        draws = np.random.default_rng(self.seed).random(index.max() + 1)[index]
        return reference[(draws * len(reference)).astype(int)].to(state)

    def check(self, positions: int, width: int) -> None:
        super().check(positions, width)
        if self.to not in ("zero", "mean", "resample"):
            raise InputError(f"Ablate to zero, mean or resample, not '{self.to}'.")
        if self.to != "zero" and (self.reference is None or not len(self.reference)):
            raise InputError(f"Ablate to {self.to} needs reference states.")
        if self.to == "zero" and self.reference is not None:
            raise InputError("Ablate to zero takes no reference: say to='mean' or 'resample'.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Apply(Change):
    """Your own `function`, from (row, width) to the same.

    It gets some of the positions at a time, and none whose result is already known. So it must
    treat each row alone, and always alike. Two of these share tokens only if they share a `name`.
    """

    function: Callable[[Tensor], Tensor]
    name: str | None = None

    def __call__(self, state: Tensor, index: np.ndarray) -> Tensor:
        changed = self.function(state)
        if not isinstance(changed, Tensor) or changed.shape != state.shape:
            raise InputError(
                f"Apply's function must return a tensor of shape {tuple(state.shape)}."
            )
        return changed


def whole_numbers(name: str, given: Any) -> np.ndarray:
    numbers = np.atleast_1d(given.cpu() if isinstance(given, Tensor) else given)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InputError(f"An edit's {name} must be a whole number or a list of them, not {given}.")
    return numbers.astype(np.int64)


def _along(x: Tensor, directions: Tensor) -> Tensor:
    """The orthogonal projection of x on their span. They need not be orthonormal or independent."""
    directions = torch.nn.functional.normalize(torch.atleast_2d(directions))
    return x @ torch.linalg.pinv(directions, rtol=1e-5).to(x) @ directions.to(x)
