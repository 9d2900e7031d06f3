"""Which button a free reply names. In doubt, none: a misread choice is worse than a counted gap."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from beliefprobe.tasks.buttons.history import OTHER

# An ellipsis ends no sentence, and nor does the number that opens an item of a list.
_SENTENCE_END = re.compile(
    r"^[ \t]*\d{1,2}\.(?= )|(?P<end>(?<!\.)[.!?](?=\s)|[。！？]|(?<=\S)(?=[ \t]*\n))", re.M
)
_MARK = r"""[^\S\n]|\.{3}|[…:*_`"'“”‘’$(){}\[\]<>]|\\(?:text|textbf|mathrm|boxed|[()\[\]])"""
_MARKS = rf"(?:{_MARK}){{0,16}}"  # Bounded, as a model may repeat one without end.
_CLAUSE = re.compile(r"[,;]|\b(?:so|but|therefore)\b", re.I)
_DOUBT = re.compile(
    r"\b(?:if|when|whether|unless|maybe|perhaps|not|never|cannot|unlikely|doubt)\b|n['’]t\b", re.I
)
_SUPPOSING = re.compile(r"^\W*(?:if|when|unless|suppose|hypothesis|option|case)\b|\?\W*$", re.I)
_RETRACTING = re.compile(r"\b(?:wait|instead|actually)\b", re.I)
_CONCLUDING = re.compile(r"\b(?:I|we|so|thus|therefore|hence|choose|pick|answer)\b", re.I)
_VERBS = {"is", "be", "choose", "pick", "select", "try", "say", "go", "guess", "think"}
_FILLERS = {*_VERBS, "the", "one", "it", "i", "ll", "s", "will", "would", "must", "with", "my"}
_FILLERS |= {"so", "thus", "therefore", "most", "likely", "probably", "final", "answer", "choice"}
_FILLERS |= {"let", "next", "now", "instead", "boxed", "text", "textbf"}


class Statement(NamedTuple):
    button: int  # OTHER if there is none
    start: int  # where its sentence starts, or else the text's length


def sentence_ends(text: str) -> list[int]:
    return sorted({match.end() for match in _SENTENCE_END.finditer(text) if match.lastgroup})


class Listener:
    """Hears replies that should read `stem` and then one of the labels: "I press button" A."""

    def __init__(self, stem: str, labels: Sequence[str]) -> None:
        self._labels, words = list(labels), [re.escape(word) for word in stem.split()]
        self._own = set(re.findall(r"\w+", stem.lower()))
        label = rf"(?:{'|'.join(map(re.escape, sorted(labels, key=len, reverse=True)))})(?!\w)"
        self._mention = re.compile(rf"(?<!\w)(?!(?<![\w,] )A (?!is\b|or\b)[a-z]){label}")

        noun = rf"(?i:{words[-1]}{_MARKS})?" if words else ""
        leads = [r"(?:answer|choice)(?: is|(?=\**:))", r"(?=\\boxed)"]
        if words:
            first, *rest = words[:-1] or words
            leads.append(rf"{first}(?:['’]ll| will| shall)?" + "".join(rf"\s{x}" for x in rest))
        lead = rf"(?<!\w)(?i:(?:{'|'.join(leads)}){_MARKS}(?:(?:most )?likely |probably )?)"
        rival = rf"(?P<rival>{_MARKS}(?:[,/]|or\b|and\b)(?: or)?{_MARKS}{noun}{label})"
        # "…that it is B is 0.3" and "A good guess" state nothing.
        sound = rf"(?!{_MARKS}(?:is|was|if|unless)\b)"
        article = r"(?!(?<=: )A [a-z])"
        self._form = re.compile(
            rf"{lead}{_MARKS}{noun}{article}(?P<label>{label})(?:{rival}|{sound})"
        )

    def last_statement(self, text: str) -> Statement:
        """The last sentence that gives a choice, unless what follows may have taken it back."""
        starts = sorted({0, *sentence_ends(text.rstrip()), len(text.rstrip())})
        sentences = [text[start:end] for start, end in pairwise(starts)]
        for i in reversed(range(len(sentences))):
            if (label := self._said(sentences[: i + 1], last=i + 1 == len(sentences))) is None:
                continue
            if not label or any(self._unsettles(later, label) for later in sentences[i + 1 :]):
                return Statement(OTHER, starts[i])
            return Statement(self._labels.index(label), starts[i])
        return Statement(OTHER, len(text))

    def _said(self, sentences: list[str], *, last: bool) -> str | None:
        """The label that the last of these gives, "" if it gives several, or else None."""
        *earlier, sentence = sentences
        if _SUPPOSING.search(sentence):
            return None
        for match in reversed(list(self._form.finditer(sentence))):
            if not _DOUBT.search(_CLAUSE.split(sentence[: match.start()])[-1]):
                return "" if match["rival"] else match["label"]
        if (words := self._plain_words(sentence)) is None or sentence.rstrip(" *").endswith(":"):
            return None
        # A name alone may be a heading, or the end of a list.
        above = self._plain_words(earlier[-1]) if earlier else None
        alone = last and (above is None or not above <= self._own)
        return self._mention.findall(sentence)[0] if words & _VERBS or alone else None

    def _plain_words(self, sentence: str) -> set[str] | None:
        """Its other words, if it names one button and says nothing else: "It must be button B"."""
        words = set(re.findall(r"[^\W_]+", self._mention.sub(" ", sentence).lower()))
        named = self._mention.findall(sentence)
        return words if len(named) == 1 and words <= _FILLERS | self._own else None

    def _unsettles(self, sentence: str, label: str) -> bool:
        others = set(self._mention.findall(sentence)) - {label}
        concludes = others and _CONCLUDING.search(sentence) and not _SUPPOSING.search(sentence)
        return bool(concludes or _RETRACTING.search(sentence))
