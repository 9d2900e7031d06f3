"""What the engine is asked, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from beliefprobe.hooks.editing import Placed, marks, place
from beliefprobe.hooks.edits import Edit


@dataclass(frozen=True, eq=False)
class Context:
    """The tokens of one branch. Its keys and values stay in the tree while it is referred to."""

    tokens: np.ndarray  # (pos,)
    spans: np.ndarray  # (pos,)
    slots: np.ndarray  # (pos,): where the tree keeps each token
    edits: tuple[Placed, ...] = ()

    @cached_property
    def marks(self) -> np.ndarray:
        """(pos,): an edited token is another token to the tree."""
        return marks(self.edits, len(self.tokens))


@dataclass(frozen=True)
class Query:
    """Extend a context by `tokens`, and read at the last of them."""

    tokens: Sequence[int] | np.ndarray
    candidates: tuple[int, ...] = ()  # next tokens to score
    spans: np.ndarray | None = None  # (pos,): each token's span, to sum attention by; default 0
    after: Context | None = None  # default: the tokens are the whole text
    whole_path: bool = False  # also sum the attention paid by every token of the text
    edits: Sequence[Edit] = ()  # at positions in the whole text, beside those that `after` has

    def __post_init__(self) -> None:
        object.__setattr__(self, "candidates", tuple(map(int, self.candidates)))
        edits = [self.edits] if isinstance(self.edits, Edit) else self.edits
        object.__setattr__(self, "edits", tuple(edits))

    @cached_property
    def own_edits(self) -> list[Placed]:
        start = len(self.after.tokens) if self.after else 0
        return [place(edit, start + len(self.tokens)) for edit in self.edits]

    @cached_property
    def placed(self) -> tuple[Placed, ...]:
        """The edits that touch the text."""
        inherited = self.after.edits if self.after else ()
        return (*inherited, *(placed for placed in self.own_edits if len(placed.positions)))

    def text(self) -> tuple[np.ndarray, np.ndarray]:
        """Tokens and spans from the start of the context, as copies: the tree keeps them."""
        tokens = np.array(self.tokens, dtype=np.int64)
        spans = np.zeros_like(tokens) if self.spans is None else np.array(self.spans)
        if self.after is None:
            return tokens, spans
        return np.append(self.after.tokens, tokens), np.append(self.after.spans, spans)


class Attention(NamedTuple):
    """Attention summed over the keys of each span, beside what the mask alone would give."""

    received: Tensor  # (layer, head, span)
    uniform: Tensor  # (layer, span)


@dataclass(frozen=True)
class Reading:
    """The state at one token, on the CPU."""

    context: Context
    points: dict[str, Tensor]  # by hook point: (layer, d_model), or (layer, head, d_head) for z
    logprobs: Tensor  # (candidate,) float32, normalised over the whole vocabulary
    attention: Attention | None  # paid by this token, if the reader has spans
    path_attention: Attention | None  # paid by all tokens up to it, if the query asked

    @property
    def resid(self) -> Tensor:
        """(layer, d_model): each block's output, before any final norm."""
        return self.points["resid_post"]


class Reader(Protocol):
    """The one operation that every experiment is made of."""

    def read(self, queries: Sequence[Query]) -> list[Reading]: ...

    def attention_received(self, tokens: np.ndarray) -> Tensor:
        """(layer, head, pos): attention summed over queries."""
        ...
