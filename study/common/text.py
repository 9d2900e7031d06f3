"""Numbers and lists in words, for the terminal and the report."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from beliefprobe.stats import Estimate


def number(value: float, *interval: float, digits: int = 2) -> str:
    """'0.31 (0.25 to 0.37)', or the value alone if it has no interval."""
    known = [value, *(x for x in interval if not math.isnan(x))]
    text, *ends = (f"{x:z.{digits}f}".replace("-", "−") for x in known)
    if len(ends) == 1:
        return f"{text} (at least {ends[0]})"
    return f"{text} ({ends[0]} to {ends[1]})" if ends else text


def estimate(found: Estimate | None, digits: int = 2) -> str:
    return number(*found, digits=digits) if found else "unknown"


def weight(found: Estimate | None) -> str:
    """A fitted weight that has no interval is infinite."""
    if found and math.isnan(found.low):
        return "+∞" if found.value > 0 else "−∞"
    return estimate(found, 3)


def leaning(found: Estimate, above: str, below: str, neither: str) -> str | None:
    """By the side of zero on which the interval lies. None if there is no interval."""
    if math.isnan(found.low):
        return None
    return above if found.low > 0 else below if found.high < 0 else neither


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(found: Estimate | None) -> str:
    if found is None:
        return "unknown"
    value, low, high = found
    return f"{value:z.1%} ({100 * low:z.1f} to {100 * high:z.1f})".replace("-", "−")


def ranges(numbers: Sequence[int]) -> str:
    """[0, 1, 2, 5] -> '0–2, 5'."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def listed(kind: str, numbers: Sequence[int]) -> str:
    """Such as 'layer 4', or 'layers 4–8'."""
    return f"{kind}{'s' if len(numbers) > 1 else ''} {ranges(numbers)}"


def with_and(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def side(found: Estimate, mark: float = 0) -> str:
    if found.low > mark:
        return "above"
    return "below" if found.high < mark else "not distinguishable from"
