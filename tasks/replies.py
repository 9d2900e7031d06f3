"""Which button a free reply names. In doubt, none: a misread choice is worse than a counted gap."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from beliefprobe.tasks.history import OTHER

# Not after the number that opens an item of a list.
_SENTENCE_END = re.compile(r"(?<!^\d)(?<!^\d\d)[.!?](?=\s)|[。！？]|(?<=\S)(?=[ \t]*\n)", re.M)
_MARKS = r"""(?:[ \t*_`"'“”‘’$(){}\[\]<>]|\\(?:text|textbf|mathrm|boxed|[()\[\]]))*"""
_HEDGE = r"(?:most likely|likely|probably|therefore|then)"
_GOES_ON = r"(?:because|since|as|again|next|now|first|this|to|for|with|which)\b"
_SUPPOSING = re.compile(r"\?|\b(?:if|when|whether|unless|suppose|assum\w+|maybe|perhaps)\b", re.I)
_DENYING = re.compile(r"\b(?:not|no|never|cannot|unlikely|doubt\w*)\b|n['’]t\b", re.I)
_WORD = re.compile(
    r"(?:^\s*|(?<=[.!]\s))A (?!is\b)(?=[a-z])|\bI\b(?=['’]| [a-z])", re.M
)  # no label


class Statement(NamedTuple):
    button: int  # OTHER if there is none
    start: int  # where its sentence starts, or else the text's length


def sentence_ends(text: str) -> list[int]:
    return sorted({match.end() for match in _SENTENCE_END.finditer(text)})


class Listener:
    """Hears replies that should read `stem` and then one of the labels: "I press button" A."""

    def __init__(self, stem: str, labels: Sequence[str]) -> None:
        self._labels, words = list(labels), [re.escape(word) for word in stem.split()]
        label = f"(?:{'|'.join(map(re.escape, sorted(labels, key=len, reverse=True)))})"
        noun = rf"(?i:{words[-1]}{_MARKS})?" if words else ""
        named = rf"{_MARKS}{noun}(?P<label>{label})(?!\w){_MARKS}"
        leads = [r"(?:answer|choice)(?: is|[* ]*:)", r"(?=\\boxed)"]
        if words:
            first, *rest = words[:-1] or words
            leads.append(rf"{first}(?:['’]ll| will| shall)?" + "".join(f" {x}" for x in rest))
        rival = rf"(?P<rival>(?:[,/]|or\b|and\b)(?: or)?{_MARKS}{noun}{label}(?!\w))"
        led = rf"(?<!\w)(?i:(?:{'|'.join(leads)})[*:\s]*(?:{_HEDGE} )?)"
        alone_on_the_last_line = rf"^(?={_MARKS}{noun}{label}{_MARKS}\.?{_MARKS}\s*\Z)"
        self._statement = re.compile(
            rf"(?:{led}|{alone_on_the_last_line}){named}(?:{rival}|(?=$|[.!,;]|{_GOES_ON}))", re.M
        )
        self._mention = re.compile(rf"(?<!\w){label}(?!\w)")

    def last_statement(self, text: str) -> Statement:
        """The last sentence that gives a choice, and neither supposes nor denies it."""
        ends = [0, *sentence_ends(text), len(text)]
        for match in reversed(list(self._statement.finditer(text))):
            start = max(end for end in ends if end <= match.start())
            stop = min(end for end in ends if end >= match.end())
            before = text[start : match.start()]
            if _SUPPOSING.search(text[start:stop]) or _DENYING.search(before.split(",")[-1]):
                continue
            return Statement(OTHER if match["rival"] else self._labels.index(match["label"]), start)
        return Statement(OTHER, len(text))

    def reply(self, text: str) -> int:
        """What follows a closed thought may also just name one button, and no other."""
        if (statement := self.last_statement(text)).start < len(text):
            return statement.button
        named = set(self._mention.findall(text))
        doubt = _SUPPOSING.search(text) or _DENYING.search(text)
        if len(named) != 1 or doubt or not self._mention.search(_WORD.sub("", text)):
            return OTHER
        return self._labels.index(named.pop())
