"""Whole answers after a reply's opening words, as the model's own tokens."""

import re
from collections.abc import Sequence

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.hooks import Dialogue, Engine, Reader
from beliefprobe.hooks.scoring import Among, Continuations, Stem, shared_length

WORD_GOES_ON = re.compile(r"\w")
_JOINT = 3  # tokens before an answer, which must be alike in all the texts that it follows


def endings(engine: Engine, goes_on: re.Pattern[str]) -> Among:
    """The tokens that end an answer: all but those whose text matches `goes_on`."""
    tokenizer, size = engine.tokenizer, engine.network.vocabulary
    # A token that is decoded alone may lose its leading space.
    lead = tokenizer.encode("A", add_special_tokens=False)
    pairs = [[*lead, token] for token in range(min(size, len(tokenizer)))]
    texts = tokenizer.backend_tokenizer.decode_batch([lead, *pairs], skip_special_tokens=False)
    members = np.zeros(size, dtype=bool)
    members[: len(pairs)] = [not goes_on.match(text, len(texts[0])) for text in texts[1:]]
    return Among(members)


class Answers:
    """Each answer is tokenised together with a whole `text`, and counts only if it then ends.

    So "1" does not collect the probability of "100".
    """

    def __init__(self, dialogue: Dialogue, text: str, answers: Sequence[str], ends: Among) -> None:
        stem = dialogue.encode(text)[0].tolist()
        whole = [dialogue.encode(f"{text} {answer}")[0].tolist() for answer in answers]
        if shared_length([stem, *whole]) < len(stem):
            raise InputError("For this tokenizer, an answer merges with the reply; reword that.")
        self._joint, self.longest = stem[-_JOINT:], max(map(len, whole)) - len(stem)
        self._continuations = Continuations([ids[len(stem) :] for ids in whole], ends)
        self.prefixes = self._continuations.prefixes

    def logprobs(self, reader: Reader, stems: Sequence[Stem]) -> np.ndarray:
        """(stem, answer), over the whole vocabulary."""
        if any(list(stem.tokens[-len(self._joint) :]) != self._joint for stem in stems):
            raise InputError("The reply's tokens change from text to text; reword it.")
        return self._continuations.score(reader, stems)
