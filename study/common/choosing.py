"""What users name, checked against what there is."""

import re
from collections.abc import Sequence
from typing import Any

from beliefprobe.errors import InputError

_RANGE = r" *(\d+) *(?:([-–]) *(\d*) *(?:/ *([1-9]\d*) *)?)?"  # first, dash, last and step


def one_of(kind: str, name: str, names: Sequence[str]) -> str:
    if name not in names:
        raise InputError(f"Unknown {kind} '{name}'. Choose from: {', '.join(names)}.")
    return name


def several_of(kind: str, given: Sequence[str], known: Sequence[str]) -> list[Any]:
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given)) or [""]
    return [one_of(kind, name, known) for name in names]


def numbered(kind: str, number: int, count: int) -> int:
    if number not in range(count):
        raise InputError(f"There is no {kind} {number}; this model has {kind}s 0 to {count - 1}.")
    return int(number)


def window(kind: str, given: str | Sequence[int] | None, count: int) -> list[int]:
    """From numbers, or from text such as "4", "4-8", "4-", "0,4-8" or "3-/4". By default, all."""
    import numpy as np  # `--help` imports this module.

    if isinstance(given, str):
        parts = [re.fullmatch(_RANGE, x) for x in given.split(",")]
        if not all(parts):
            raise InputError(f"Write {kind}s as 4, 4-8, 4-, 0,4-8 or 3-/4; not '{given}'.")
        ends = [(x[1], (x[3] or count - 1) if x[2] else x[1]) for x in parts if x]
        bounds = [sorted(numbered(kind, int(end), count) for end in pair) for pair in ends]
        steps = [int(x[4] or 1) for x in parts if x]
        given = [
            n
            for (low, high), step in zip(bounds, steps, strict=True)
            for n in range(low, high + 1, step)
        ]
    numbers = range(count) if given is None else np.ravel(given).tolist()
    if not numbers:
        raise InputError(f"Give at least one {kind}.")
    return sorted({numbered(kind, number, count) for number in numbers})
