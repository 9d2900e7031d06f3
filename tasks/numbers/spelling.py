"""Numbers spelt as a model would spell them."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise, product
from math import floor, log10

from beliefprobe.tasks.numbers.number_words import SCALES
from beliefprobe.tasks.numbers.numerals import read_number, written_with_scale


def spell(value: float, style: str = "usual") -> str:
    """plain: 2500000. commas: 2,500,000. words: 2.5 million. usual: commas from 10,000 on."""
    number = Decimal(repr(float(value) + 0.0)).normalize()
    large = [word for word, scale in SCALES.items() if abs(number) >= scale >= 10**6]
    if style == "words" and large:
        return f"{(number / SCALES[large[-1]]).normalize():f} {large[-1]}"
    commas = style in ("commas", "words") or (style == "usual" and abs(number) >= 10_000)
    return f"{number:,f}" if commas else f"{number:f}"


def copies(*values: float) -> list[str]:
    """The usual ways to answer with one of the values: in each style, and with a full stop."""
    ways = product(values, ("plain", "commas", "words"), ("", "."))
    return list(dict.fromkeys(f"{spell(value, style)}{stop}" for value, style, stop in ways))


def usual_style(answers: Iterable[str]) -> str:
    """The commonest among these numbers from 1,000 on."""
    counts = Counter(
        "words" if written_with_scale(text) else "commas" if re.search(r",\d", text) else "plain"
        for text in answers
        if abs(read_number(text) or 0) >= 1000
    )
    return max(counts, key=counts.__getitem__, default="usual")


def round_numbers(edges: Iterable[float]) -> list[float]:
    """The roundest number between each two of these, which ascend."""
    return sorted({_roundest(*cell) for cell in pairwise(edges)})


def _roundest(low: float, high: float) -> float:
    middle, digits = (low + high) / 2, -floor(log10(max(abs(low), abs(high)) or 1)) - 1
    while not low <= round(middle, digits) <= high:
        digits += 1
    return float(round(middle, digits)) + 0.0
