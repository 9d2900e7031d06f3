"""Whole continuations on the tree: their exact probabilities, and samples of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.edits import Edit
from beliefprobe.hooks.generation import Draw
from beliefprobe.hooks.queries import Query, Reader

Tail = tuple[int, ...]
# Each token that is scored holds a row of the vocabulary, several times over, during its pass.
_ROWS = 512


@dataclass(frozen=True, eq=False)
class Stem:
    """A text to continue. An edit `at` an open slice runs on into its continuations."""

    tokens: Sequence[int] | np.ndarray
    edits: Sequence[Edit] = ()
    within: Mapping[Tail, Edit] = field(default_factory=dict)  # for all that start with the tail

    def query(self, tail: Tail = (), candidates: Tail = (), **ask: Any) -> Query:
        tokens = np.append(self.tokens, np.array(tail, dtype=np.int64))
        starts = (tail[:n] for n in range(len(tail) + 1))
        edits = [*self.edits, *(self.within[start] for start in starts if start in self.within)]
        return Query(tokens, candidates, edits=edits, **ask)


class Among:
    """Reduces a distribution to the log-probability of a set of tokens."""

    def __init__(self, members: np.ndarray) -> None:
        self.members, self._weights = members, torch.from_numpy(members).float()  # (vocabulary,)

    def __call__(self, logprobs: Tensor) -> Tensor:
        self._weights = self._weights.to(logprobs.device)
        return (logprobs.exp() @ self._weights).log()


class Continuations:
    """Token sequences as a trie, so that each distinct prefix is read once.

    With `endings`, a continuation counts only if one of those tokens follows it.
    """

    def __init__(self, tails: Sequence[Sequence[int]], endings: Among | None = None) -> None:
        self._tails, self._endings = [tuple(tail) for tail in tails], endings
        self._next: dict[Tail, dict[int, None]] = {}
        for tail in self._tails:
            for n, token in enumerate(tail):
                self._next.setdefault(tail[:n], {})[token] = None
            if endings:
                self._next.setdefault(tail, {})
        # A stem's scores are a row of terms: each node's tokens, then its ending.
        terms = [(node, token) for node, tokens in self._next.items() for token in (*tokens, None)]
        column = {term: i for i, term in enumerate(terms)}
        self._terms = [
            [column[tail[:n], token] for n, token in enumerate(tail)]
            + ([column[tail, None]] if endings else [])
            for tail in self._tails
        ]

    @property
    def prefixes(self) -> list[Tail]:
        """Those at whose last token something is read."""
        return list(self._next)

    def score(self, reader: Reader, stems: Sequence[Stem]) -> np.ndarray:
        """(stem, continuation): log-probabilities."""
        if not self._next:
            return np.zeros((len(stems), len(self._tails)))
        scores = []
        for batch in batches(stems, max(1, _ROWS // len(self._next))):
            queries = [
                stem.query(node, tuple(tokens), reduce=self._endings, states=False)
                for stem in batch
                for node, tokens in self._next.items()
            ]
            parts = [
                part
                for reading in reader.read(queries)
                for part in (reading.logprobs, reading.reduced.sum()[None])  # 0 without endings
            ]
            rows = torch.cat(parts).double().numpy().reshape(len(batch), -1)
            scores.append(np.stack([rows[:, terms].sum(1) for terms in self._terms], 1))
        return np.concatenate(scores)


def sample(
    reader: Reader,
    stems: Sequence[Stem],
    uniforms: Sequence[np.ndarray],
    goes_on: Callable[[Tail], bool],
) -> list[list[Tail]]:
    """[stem][sample]: continuations at temperature 1, each for as long as it `goes_on`.

    Each stem's `uniforms`, (sample, token), decide every draw. Equal samples share their tokens.
    """
    found: list[list[Tail]] = [[() for _ in row] for row in uniforms]
    live = [(stem, i) for stem, own in enumerate(uniforms) for i in range(len(own))]
    for step in range(uniforms[0].shape[1]):
        nodes: dict[tuple[int, Tail], list[int]] = {}
        for stem, i in live:
            nodes.setdefault((stem, found[stem][i]), []).append(i)
        queries = [
            stems[stem].query(
                tail, reduce=Draw(), luck=tuple(uniforms[stem][group, step]), states=False
            )
            for (stem, tail), group in nodes.items()
        ]
        # Held until the next step, so that one batch does not drop another's tokens.
        readings = [x for batch in batches(queries, _ROWS) for x in reader.read(batch)]
        for ((stem, tail), group), reading in zip(nodes.items(), readings, strict=True):
            for i, token in zip(group, reading.reduced.tolist(), strict=True):
                found[stem][i] = (*tail, token)
        live = [(stem, i) for stem, i in live if goes_on(found[stem][i])]
    return found


def shared_length(texts: Sequence[Sequence[int]]) -> int:
    """How many tokens all the texts start with."""
    columns = zip(*texts, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def batches(items: Sequence[Any] | np.ndarray, size: int) -> Iterator[Any]:
    return (items[i : i + size] for i in range(0, len(items), size))
