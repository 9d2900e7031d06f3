"""The number in a reply. It is read only if what touches it is understood."""

import re
from decimal import Decimal
from itertools import pairwise
from math import prod

from beliefprobe.tasks.numbers import number_words as words


def _one_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_MAX_DIGITS = 60  # characters
_NEAR = 40  # characters before a number that can touch it
_CURRENCY = "[$€£¥₹]"
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−", "0123456789-+-")
# Markdown, LaTeX and HTML as plain text, in this order. A mark that goes leaves a space, so that
# two numbers never become one.
_MARKUP = [
    (re.compile(pattern), plain)
    for pattern, plain in {
        r"(?<=\d)(?:\{,\}|,\\!)(?=\d)": ",",
        r"(?<=\d)(?:\\,|[’_\xa0\u2009\u202f])(?=\d{3}(?!\d))": "'",
        r"\\times|\\cdot|(?<=\d) ?[*·] ?(?=10[\^⁰¹²³⁴-⁹⁻])": "×",
        r"\\approx|\\sim\b": "≈",
        r"\^\{?\\circ": "°",
        r"<sup>": "^",
        r"\$\$": " ",
        r"(?s)\A([^$]*+)(?<!\\)\$((?:\\\$|[^$])++)\$": r"\1 \2 ",  # a formula, and no price
        r"\\(?=[%$])": "",
        r"\\(?:text(?:bf|rm)?|math(?:rm|bf)|boxed|mbox)\b|\\[][(),;: ]|</?[a-z]+>|[*_`{}]": " ",
        r"(?m)^#+ ": " ",
        r"[^\S\n]+": " ",
    }.items()
]
_POWER = r"(?: ?\^ ?[-+−]?\d{1,2}(?!\d)|[⁻⁺]?[⁰¹²³⁴-⁹]{1,2})"
_NUMBER = re.compile(
    rf"(?:(?P<minus>{_CURRENCY}?[-−–]|\b(?:minus|negative) )|\+)?(?:{_CURRENCY} ?)?"
    rf"(?:10(?P<power>{_POWER})|(?P<digits>(?:"
    r"[1-9]\d{0,2}(?P<mark>[,'])\d{3}(?:(?P=mark)\d{3})*+"
    r"|[1-9]\d?(?:,\d\d(?=,))++,\d{3}"  # as in India
    r"|[1-9]\d{0,2}(?: \d{3}){0,3} 000"  # "2 500" may be two numbers.
    r"|\d++)(?:\.\d++)?|(?<![a-z])\.\d++)"
    rf"(?:e(?P<exponent>[-+−]?\d{{1,2}})| ?[x×] ?10(?P<times>{_POWER}))?)"
    rf"(?P<scale>(?:[-‑ ]?{words.SCALE_WORD}s?\b){{1,3}}| ?{words.ABBREVIATION}\b)?"
    rf"(?P<symbol> ?{words.SYMBOL}\b(?!['’^]))?"
    r"(?P<ordinal>(?:st|nd|rd|th)\b)?",
    re.IGNORECASE,
)
_WORD_END = r"(?![^\W\d²³]|\ufffd)"  # The last stands for part of a character, in a token.
_WORD = rf"(?!{words.DOUBTFUL}\b)(?:[a-z]{{4,}}+|{words.UNIT}|{words.SHORT_WORD}){_WORD_END}"
_OPENING = r"[(\[\"“'‘]? ?\Z"
_BEFORE = _one_of(
    rf"(?:\A|\n) ?{_OPENING}",
    rf"[a-z.,;:!?=)\"”'’|>≈~] {_OPENING}",  # a word or a clause
    rf"(?:[~≈=]|[a-z)]:|\bus|\b(?:ca?|approx|rs)\.){_OPENING}",  # ~5, Answer:5, US$5, c.1850
)
_AFTER = _one_of(
    rf"{words.UNIT}{_WORD_END}",
    rf"[-‑ /]{_WORD}",
    rf" ?(?:\Z|\n|{_CURRENCY}|[%°;!?…()\[\]\"”′″|])",
    r" ?[.,:'’](?![^\W_])",
    r" ?[-–—] \w|—[a-z]| [~≈“]",  # a remark
)
# A bound, a denial or a sum is no estimate.
_BOUND_BEFORE = _one_of(
    r"\b(?:than|least|most|up to|before|after|between|never|log|ln|plus|times)(?: about)? ?\Z",
    r"\b(?<!just )(?:over|under|above|below|beyond|exceed(?:s|ing)?) ?\Z",
    r"\b(?:question|step|option|item) \Z",  # Nor is a label.
    r"(?:\bnot|n['’]t)(?: be)?(?: about| around)? ?\Z",
    r"\b(?:few|several|many|couple(?: of)?|max(?:imum)?|min(?:imum)?|(?:up|north|excess)\w* of) \Z",
    r"[<>]=? ?\Z",
)
_BOUND_AFTER = re.compile(
    r"%?(?: [a-z]++)?(?: ?\+| b\.c\b|,? (?:(?:or|and|if not) "
    r"(?:more|less|fewer|up|over|under|above|below|higher|lower|greater|change|some"
    r"|counting|a bit|a little)"
    r"|(?:or |and )?upwards?|at (?:least|most)|max(?:imum)?|minimum|tops)\b)",
    re.IGNORECASE,
)
_MONTH_NEAR = _one_of(rf"\b{words.MONTH}\.?(?: the)? \Z", rf"\A of {words.MONTH}\b")
_YEAR = r"(?:1\d|20)\d\d"
# Later digits that are no rival to the number.
_ASIDE = _one_of(
    r"\((?:(?:about|approx\.?|approximately|roughly) |[~≈])?[-−]?[1-9][\d,.]*+ ?"
    r"(?![ex]\b)[a-z°][a-z /]*+[²³]?(?:\)|\Z)",  # (29,032 feet)
    rf"\bper (?:1[0,]++|(?:hundred )?{words.SCALE_WORD})\b",
    r"(?:\b[kc]?m|\bft|\bmi|/s)(?: ?\^ ?[23]|[²³23])(?!\d)",  # km²
)
_DATED = _one_of(rf"(?:\b(?:in|as of|since) |\(){_YEAR}\b")
_MORE = _one_of(rf"\b(?:{words.NUMBER_WORD}|k)\b", r"\((?:in )?[mb]\)", r"[\\√π^±×÷]")
_LINK = "(?:to|or|and|a|by|thru|through|till|until|out|over|times)"
_ENDING = _one_of(
    rf" (?!(?:{_LINK}|{words.SYMBOL}|{words.DOUBTFUL_START})\b){_WORD}",
    r" ?[\n%°;!?)\]\"”]|[.,:][\s\"”)*]",
    r"<(?!sup).|\[[a-z/]",  # a special token
)
# A model's token that starts so does not end a number, or may not.
GOES_ON = re.compile(f"(?!{_ENDING.pattern})", re.IGNORECASE)


def read_number(text: str, *, unit: str = "") -> float | None:
    """The one number, in digits, that a reply gives: "2,500", "**1.2 million**", "about 40%".

    None if there is any doubt, as with a range, a fraction, a bound or a second number. Units are
    not converted. The `unit` that was asked for settles whether "330 m" is metres or millions.
    """
    if not (number := _NUMBER.search(plain := _plain(text))):
        return None
    before, after = plain[: number.start()], plain[number.end() :]
    if not (_understood(number, before[-_NEAR:], after) and _alone(number, before, after)):
        return None
    return _value(number, unit)


def bare_number(text: str) -> float | None:
    """As `read_number`, for a text that holds nothing but the number."""
    return read_number(text) if _NUMBER.fullmatch(_plain(text).strip()) else None


def written_with_scale(text: str) -> bool:
    """Whether its first number is like "2 million" or "2M"."""
    number = _NUMBER.search(_plain(text))
    return bool(number and (number["scale"] or _symbol_scale(number, "") != 1))


def _plain(text: str) -> str:
    for pattern, plain in _MARKUP:
        text = pattern.sub(plain, text)
    return text


def _understood(number: re.Match[str], before: str, after: str) -> bool:
    if _BOUND_BEFORE.search(before) or _BOUND_AFTER.match(after):
        return False
    if not _is_year(number) and (_MONTH_NEAR.search(before) or _MONTH_NEAR.match(after)):
        return False
    if number[0].startswith(".") and before.endswith("."):
        return False
    if before.endswith(("'", "‘")) and "'" not in after and "’" not in after:  # '76
        return False
    return bool(_BEFORE.search(before) and _AFTER.match(after))


def _alone(number: re.Match[str], before: str, after: str) -> bool:
    """Whether the rest of the text holds no other number, nor a part of this one."""
    after = _ASIDE.sub(" ", after)
    rest = f"{before} {after if _is_year(number) else _DATED.sub(' ', after)}"
    return not (any(map(str.isnumeric, rest)) or _MORE.search(rest))


def _is_year(number: re.Match[str]) -> bool:
    return bool(re.fullmatch(_YEAR, number[0]))


def _value(number: re.Match[str], unit: str) -> float | None:
    digits = number["digits"] or "1"
    scales = [_word_scale(number["scale"] or ""), _symbol_scale(number, unit)]
    power = number["power"] or number["exponent"] or number["times"] or "0"
    # "007" is a code, and "45.500" may have a point between its thousands.
    unclear = r"0\d.*" if number["scale"] or power != "0" else r"0\d.*|[1-9]\d{0,2}\.\d\d0"
    if None in scales or len(digits) > _MAX_DIGITS or re.fullmatch(unclear, digits):
        return None
    exact = Decimal(re.sub("[,' ]", "", digits)).scaleb(int(power.translate(_RAISED).strip(" ^")))
    value = float(exact * prod(filter(None, scales)))
    return -value if number["minus"] else value


def _word_scale(text: str) -> int | None:
    """The words must ascend, as in "2 hundred thousand"."""
    known = words.SCALE_WORDS | words.ABBREVIATIONS
    scales = [known[word] for word in re.findall("|".join(known), text.casefold())]
    return prod(scales) if all(a < b for a, b in pairwise(scales)) else None


def _symbol_scale(number: re.Match[str], unit: str) -> int | None:
    """What a letter such as "m" multiplies by: 1 if it is a unit, and None if it may be either."""
    written, after = number["symbol"] or "", number.string[number.end() :]
    symbol = written.strip().casefold()
    if not symbol or re.match(rf"{symbol}\b|(?:square |cubic )?{words.SYMBOL_UNITS[symbol]}", unit):
        return 1
    if number["scale"] or not number["digits"] or number["exponent"] or number["times"]:
        return 1 if written.islower() and symbol not in ("k", "b") else None
    if re.search(_CURRENCY, number[0]) or re.match(rf" {words.COUNTED}\b", after, re.IGNORECASE):
        return words.SYMBOLS[symbol]
    # Nobody counts 8,848 millions.
    large = len(re.sub(r"\..*|[,' ]", "", number["digits"])) > 3
    measured = large or re.match(rf" {words.MEASURED}\b|/s", after, re.IGNORECASE)
    if written.strip() == "mm" or (written.strip() in ("m", "t") and measured):
        return 1
    if written in ("k", " k", "K", "M", " M", "b", "B", " B") and not measured:
        return words.SYMBOLS[symbol]
    return None
