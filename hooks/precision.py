"""The precisions in which a model can be run, and their names. See docs/engine.md."""

import timeit
from typing import NamedTuple, Self

import torch

from beliefprobe.errors import InputError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_BITS = {"16bit": 16, "8bit": 8, "4bit": 4}
_MIXED = "mixed-"
MAX_PROBABILITY = 0.01  # half of the 0.02 that a whole run should keep to, as a trial is short
# A probe may read a small part of the differences: at 0.13, distilgpt2's R² for h falls by 0.06.
MAX_ACTIVATIONS = 0.05


class Precision(NamedTuple):
    """Its name is `[mixed-]DTYPE[+BITSbit]`, such as bfloat16, mixed-float16 or float32+4bit."""

    dtype: torch.dtype  # if mixed, of the large products alone; else of all arithmetic and weights
    mixed: bool = False  # the rest is float32, and the weights are as the checkpoint stores them
    bits: int | None = None  # to which the weights are cut

    @classmethod
    def named(cls, name: str, device: torch.device) -> Self:
        """Bits without a dtype get bfloat16 where that is fast."""
        arithmetic, _, weights = ("auto", "", name) if name in _BITS else str(name).partition("+")
        mixed, bits = arithmetic.startswith(_MIXED), _BITS.get(weights)
        dtype = DTYPES.get(arithmetic.removeprefix(_MIXED))
        if arithmetic == "auto" and bits:
            dtype = usual_dtype(device)
        if not dtype or (weights and bits not in ((16,) if mixed else (4, 8))):
            known = ["auto", *DTYPES, *(_MIXED + x for x in DTYPES), "8bit", "4bit"]
            raise InputError(f"Unknown dtype '{name}'. Choose from: {', '.join(known)}.")
        return cls(dtype, mixed, bits)

    def __str__(self) -> str:
        name = _MIXED + name_of(self.dtype) if self.mixed else name_of(self.dtype)
        return f"{name}+{self.bits}bit" if self.bits else name

    @property
    def products(self) -> torch.dtype | None:
        """Their dtype, if it is not that of all else."""
        return self.dtype if self.mixed else None

    @property
    def quantises(self) -> bool:
        return self.bits in (4, 8)

    def weights(self, stored: torch.dtype) -> torch.dtype:
        """The dtype in which to load a checkpoint's weights, before any quantisation."""
        if not self.mixed:
            return self.dtype
        return torch.float16 if self.bits and stored == torch.float32 else stored

    def rounds_weights(self, stored: torch.dtype) -> bool:
        return self.weights(stored) not in (stored, torch.float32)


FLOAT32, MIXED_FLOAT32 = Precision(torch.float32), Precision(torch.float32, mixed=True)


class Rounding(NamedTuple):
    """A precision's distance from float32, in a trial on groups of texts that are nearly alike."""

    probability: float  # the largest error among a text's next tokens, in the median text
    activations: float  # the error of the differences within groups ÷ their size; RMS over layers

    @property
    def negligible(self) -> bool:
        return self.probability <= MAX_PROBABILITY and self.activations <= MAX_ACTIVATIONS


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def usual_dtype(device: torch.device) -> torch.dtype:
    """For a whole model: bfloat16 if it is fast, else float32. Never float16, which overflows."""
    return torch.bfloat16 if torch.bfloat16 in fast_dtypes(device) else torch.float32


def fast_dtypes(device: torch.device) -> list[torch.dtype]:
    """The 16-bit dtypes in which the device multiplies faster. The one with more range is first."""
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False), True
    elif device.type == "mps":
        fast = torch.backends.mps.is_macos_or_newer(14, 0), True
    else:  # A CPU's flags do not tell whether this build of torch uses them.
        limit = _product_seconds(torch.float32) / 1.5
        fast = _product_seconds(torch.bfloat16) < limit, _product_seconds(torch.float16) < limit
    return [x for x, gains in zip((torch.bfloat16, torch.float16), fast, strict=True) if gains]


def _product_seconds(dtype: torch.dtype) -> float:
    x = torch.ones(512, 512, dtype=dtype)
    return min(timeit.repeat(lambda: torch.nn.functional.linear(x, x), number=1, repeat=8))
