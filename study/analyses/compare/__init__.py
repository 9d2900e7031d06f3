"""How far one run lies from another of the same games, each difference paired."""

from typing import Any

from beliefprobe.study.options import Reseeded, Solving, free


class CompareOptions(Reseeded, Solving):
    """Measure the shift between two runs: in fit, kernels and layers."""

    command, positional, opens = "compare", ("base", "other"), True
    base: Any = free(..., "A run, such as one without reasoning.", "BASE")
    other: Any = free(..., "Another run of the same games.", "OTHER")
