"""Where things are in one query's tokens, so that an edit can be put on a site or a round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from beliefprobe.hooks import Edit, Query


@dataclass(frozen=True)
class Places:
    """A game up to the token that is read, which is a `site`. All places are positions."""

    site: str
    tokens: np.ndarray  # (pos,)
    spans: np.ndarray  # (pos,): 0 for the rules, t for round t, and more for the final question
    feedback: np.ndarray  # (round, 2): where each finished round's feedback starts and stops
    letters: tuple[int, ...]  # the tokens that are scored
    press_tokens: tuple[int, ...] = ()
    fork: int = 0  # in `watch`, the button that is asked about

    @property
    def outcome(self) -> np.ndarray:
        """One for each finished round."""
        return self.feedback[:, 1] - 1

    @property
    def decision(self) -> np.ndarray:
        """One for each press that was made or is now asked for."""
        if not self.press_tokens:
            return self._read_if("decision")
        presses = np.flatnonzero(np.isin(self.tokens, self.press_tokens))
        made = presses[np.searchsorted(presses, self.feedback[:, 0]) - 1] - 1
        return np.append(made, self._read_if("decision"))

    @property
    def answer(self) -> np.ndarray:
        """One if the final question is asked, or else none."""
        return self._read_if("answer")

    @property
    def prediction(self) -> np.ndarray:
        """The same, in a task whose answer is a prediction."""
        return self._read_if("prediction")

    def round(self, number: int) -> np.ndarray:
        """All tokens of a finished round; none if it is still to come."""
        return np.flatnonzero((self.spans == number) & (0 < number <= len(self.feedback)))

    def at_outcome(self) -> Self:
        """The same game, cut off after its last feedback."""
        end = self.feedback[-1, 1]
        return replace(
            self, site="outcome", tokens=self.tokens[:end], spans=self.spans[:end], letters=()
        )

    def query(self, edits: "Edits | None" = None, *, relative: bool = False) -> Query:
        own = edits(self) if edits else ()
        return Query(self.tokens, self.letters, self.spans, edits=own, relative=relative)

    def _read_if(self, site: str) -> np.ndarray:
        return np.array([len(self.tokens) - 1] if self.site == site else [], dtype=int)


class Question(NamedTuple):
    """A choice or a prediction. The texts of its forks part only after the last round."""

    site: str
    round: int
    forks: Sequence[Places]


# What to do to a game. It is asked afresh for every query, from the game's start. As long as it
# does the same to the same tokens, they are computed once.
Edits = Callable[[Places], Sequence[Edit]]
