"""Steer, erase and knock out: what each does to a game's tokens, and games played under them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch

from beliefprobe.experiments.places import Edits, Places
from beliefprobe.experiments.seat import Seat
from beliefprobe.hooks import Add, Apply, Block, ProjectOut
from beliefprobe.probes.directions import Eraser


def steering(vectors: np.ndarray, *, site: str, layer: int) -> Edits:
    """`vectors` is (fork, d_model), with one row at a site that has no forks."""
    return lambda places: [
        Add(layer=layer, at=getattr(places, site), vector=vectors[places.fork % len(vectors)])
    ]


def erasure(erasers: Mapping[tuple[str, int], Eraser]) -> Edits:
    """One eraser for each site and layer."""
    return lambda places: [
        ProjectOut(layer=layer, at=at, **eraser._asdict())
        for (site, layer), eraser in erasers.items()
        if len(at := getattr(places, site))
    ]


def knockout(round: int, *, layers: Sequence[int], heads: Sequence[int] | None) -> Edits:
    """Hide a round from all later tokens.

    A negative round counts back from each token: −1 hides the last round from the question, and
    from each round the one before it.
    """

    def edits(places: Places) -> list[Block]:
        # The question takes the place of the round that would come next.
        spans = np.minimum(places.spans, len(places.feedback) + 1)
        blocks = [(spans > round, round)]
        if round < 0:
            blocks = [(spans == t, t + round) for t in range(1 - round, spans[-1] + 1)]
        return [
            Block(layer=layers, heads=heads, at=np.flatnonzero(at), keys=places.round(hidden))
            for at, hidden in blocks
            if len(places.round(hidden))
        ]

    return edits


def nudge(dtype: torch.dtype) -> Edits:
    """Move the first layer by its last digit, after the rules. What comes of it is rounding.

    Computing the same numbers again would often round them alike, and show no noise at all.
    """
    scale = partial(torch.mul, other=1 + torch.finfo(dtype).eps)
    return lambda places: [
        Apply(layer=0, at=np.flatnonzero(places.spans), function=scale, name="nudge")
    ]


def replay_under(player: Seat, history: Any, conditions: Sequence[Edits]) -> Iterator[list[Any]]:
    """Yield some games at a time, with the model's probabilities under each condition.

    All conditions branch off the same clean tokens, at their first edited token and layer. What
    happened in the games stays as it was in `history`.
    """
    reader = player.engine.reader(longest=player.longest, patching=True)
    for indices in player.patching_batches(len(history.games)):
        games, texts = history.take(indices), player.transcripts
        asked = [(i, x) for i in range(len(games.games)) for x in texts.questions(games, i)]
        questions = [question for _, question in asked]
        clean, results = player.read(reader, questions), []
        for edits in conditions:
            results.append(edited := deepcopy(games))
            readings = player.read(reader, questions, edits)
            for (i, question), own in zip(asked, readings, strict=True):
                player.rewrite(edited, i, question, player.logits(own))
            del readings  # With them go their tokens.
        del clean
        yield results


def reached(player: Seat, history: Any, conditions: Sequence[Edits]) -> np.ndarray:
    """(condition, game, round): the answers that have an edit anywhere in their text."""
    found = np.zeros((len(conditions), *history.asked.shape), dtype=bool)
    for i in range(len(history.games)):
        for _, round, forks in player.transcripts.questions(history, i, presses=False):
            found[:, i, round - 1] = [any(x.query(y).placed for x in forks) for y in conditions]
    return found
