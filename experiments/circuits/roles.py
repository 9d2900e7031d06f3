"""What each token of a game is there for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import permutations

import numpy as np

from beliefprobe.experiments.places import Places
from beliefprobe.experiments.seat import Texts

# In a task of symbols, a symbol counts as a colour. `other` is the rest of the rounds' text.
ROLES = ("button", "colour", "other", "question", "answer")


class Roles:
    """A token names a colour, or a button, if games that differ only in that differ in it."""

    def __init__(self, texts: Texts) -> None:
        variants = texts.variants()
        self._colours = [token for alike in variants for token in _differing(alike)]
        self._buttons = list(_differing([alike[0] for alike in variants]))

    def of(self, text: Places) -> np.ndarray:
        """(pos,): indices into ROLES."""
        positions = np.arange(len(text.tokens))
        tests = {
            "answer": positions == positions[-1],
            "question": positions > text.outcome[-1],
            "other": text.spans == 0,
            "colour": np.isin(text.tokens, self._colours),
            "button": np.isin(text.tokens, self._buttons),
        }
        return np.select(list(tests.values()), list(map(ROLES.index, tests)), ROLES.index("other"))


def _differing(texts: Sequence[Places]) -> Iterable[int]:
    counts = [Counter(text.tokens.tolist()) for text in texts]
    return {token for one, two in permutations(counts, 2) for token in one - two}
