"""Numbers as text: read from a model's reply, and spelt as it would spell them."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise, product
from math import floor, isfinite, log10, prod

SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_WORDS = {"dozen": 12, "hundred": 100} | SCALES
_SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "bn": 10**9}  # "m" may be metres.
_WORD, _SUFFIX = "|".join(_WORDS), "|".join(_SUFFIXES)
_NUMBER = re.compile(
    rf"""(?P<minus> (?<![\w)])[$€£]?[-−–] | (?i:\b(?:minus|negative)\s) )? [$€£]?
    (?P<digits> (?: (?:[1-9]\d{{0,2}}(?:,\d{{3}})+(?!\d) | \d+) (?:\.\d+)? | (?<![\w.])\.\d+ )
                (?:[eE][-+]?\d{{1,2}}\b)? )
    (?P<scale> (?:{_SUFFIX})\b | (?i:(?:\s?(?:{_WORD})s?\b)*) )""",
    re.VERBOSE | re.ASCII,
)
# What makes it no single number: 2,5 or 1.2.3 or 2 500; a range, a fraction or a product.
_MORE = re.compile(
    r"[.,]\d|\s\d|%?\s?(?:[-–—/:^x×*]|(?:to|or|and)\b)\s?[$€£]?\d|\s?[½¼¾⅓⅔]| and a "
)
_LINKS = ("-", "–", "x", "to", "or", "and")
_OPENINGS = [*".,-–/:^e", "%-", "%–", " and a ", *_SUFFIXES, *(f" {x} " for x in _LINKS)]
_OPENINGS += [f" {x}" for word in _WORDS for x in (word, word.title())]
# A token that starts so does not end a number, or may not.
GOES_ON = re.compile(
    rf"\s?\d|[-–.,/:^](?:\d|\Z)|(?:{_SUFFIX}| (?:{'|'.join(_LINKS)})?)\Z|(?i:\s?(?:{_WORD}))"
)


def read_number(text: str) -> float | None:
    """The first number in digits: "2,500", "1.2 million", "about 40%". None if it is unclear."""
    found = number_in(text)
    return found and found[1]


def number_in(text: str) -> tuple[str, float] | None:
    """That number as it is written, and its value."""
    match = _NUMBER.search(text)
    if not match or text[: match.start()][-1:].isalpha() or _MORE.match(text, match.end()):
        return None
    words = re.findall(_WORD, match["scale"].lower())
    scale = _SUFFIXES.get(match["scale"]) or prod(_WORDS[word] for word in words)
    value = float(Decimal(match["digits"].replace(",", "")) * scale)
    return (match[0], -value if match["minus"] else value) if isfinite(value) else None


def may_go_on(text: str) -> bool:
    """Whether more text could change the number that this text has begun."""
    match = _NUMBER.search(text)
    rest = text[match.end() :] if match else ""
    return bool(re.fullmatch(r",\d\d?", rest)) or any(x.startswith(rest) for x in _OPENINGS)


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
        "words" if text[-1].isalpha() else "commas" if "," in text else "plain"
        for text, value in filter(None, map(number_in, answers))
        if abs(value) >= 1000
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
