"""What the engine is asked, and what it gives back."""

from collections.abc import Callable, Sequence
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


# (row, vocabulary) log-probabilities, and (row, number) luck if the queries have any -> (row, ...)
Reduce = Callable[..., Tensor]


class Ask(NamedTuple):
    """What is wanted of the next token's distribution."""

    candidates: tuple[int, ...] = ()
    reduce: Reduce | None = None
    luck: tuple[float, ...] = ()
    relative: bool = False


class Answer(NamedTuple):
    logprobs: Tensor = Tensor()
    reduced: Tensor = Tensor()


@dataclass(frozen=True)
class Query:
    """Extend a context by `tokens`, and read at the last of them."""

    tokens: Sequence[int] | np.ndarray
    candidates: tuple[int, ...] = ()  # next tokens to score
    spans: np.ndarray | None = None  # (pos,): each token's span, to sum attention by; default 0
    after: Context | None = None  # default: the tokens are the whole text
    whole_path: bool = False  # also sum the attention paid by every token of the text
    edits: Sequence[Edit] = ()  # at positions in the whole text, beside those that `after` has
    reduce: Reduce | None = None  # run on the device, so that a vocabulary need not leave it
    luck: tuple[float, ...] = ()  # for a `reduce` that draws
    states: bool = True  # whether to bring back the token's activations and attention
    relative: bool = False  # whether to normalise among the candidates, which spares the vocabulary

    def __post_init__(self) -> None:
        object.__setattr__(self, "candidates", tuple(map(int, self.candidates)))
        edits = [self.edits] if isinstance(self.edits, Edit) else self.edits
        object.__setattr__(self, "edits", tuple(edits))

    @property
    def ask(self) -> Ask | None:
        asks = self.candidates or self.reduce
        return Ask(self.candidates, self.reduce, self.luck, self.relative) if asks else None

    @property
    def length(self) -> int:
        """Of the whole text."""
        return len(self.tokens) + (len(self.after.tokens) if self.after else 0)

    @cached_property
    def own_edits(self) -> list[Placed]:
        return [place(edit, self.length) for edit in self.edits]

    @cached_property
    def placed(self) -> tuple[Placed, ...]:
        """The edits that touch the text."""
        inherited = self.after.edits if self.after else ()
        return (*inherited, *(placed for placed in self.own_edits if len(placed.positions)))

    def text(self) -> tuple[np.ndarray, np.ndarray]:
        """Tokens and spans from the start of the context, as copies: the tree keeps them."""
        tokens = np.array(self.tokens, dtype=np.int64)
        spans = np.zeros(len(tokens), np.int64) if self.spans is None else np.array(self.spans)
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
    logprobs: Tensor  # (candidate,) float32, over the whole vocabulary unless `relative`
    attention: Attention | None  # paid by this token, if the reader has spans
    path_attention: Attention | None  # paid by all tokens up to it, if the query asked
    reduced: Tensor  # this token's row of what the query's `reduce` gave

    @property
    def resid(self) -> Tensor:
        """(layer, d_model): each block's output, before any final norm."""
        return self.points["resid_post"]


class Rows(NamedTuple):
    """Some consecutive rows of one layer's attention. They are valid only while being watched."""

    layer: int
    start: int  # the position of the first query
    weights: Tensor  # (head, query, key), up to the last query's own key
    visible: Tensor  # (query, key): the layer's mask
    values: Tensor | None  # (kv_head, key, d_head), if the reader sees them


class Reader(Protocol):
    """The one operation that every experiment is made of."""

    def read(self, queries: Sequence[Query]) -> list[Reading]: ...

    def watch(self, tokens: np.ndarray, watcher: Callable[[Rows], None]) -> None:
        """Show the watcher every row of one text's attention, once."""
        ...
