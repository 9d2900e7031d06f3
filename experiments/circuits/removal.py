"""Whole games with some parts removed, and what those parts' kernels predict for them.

A part is removed by resampling: it gives the output that it has in a game with the same presses
and freshly drawn colours. So it does all that it did, except to pass on the real evidence.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from beliefprobe.experiments.circuits.flips import Progress, silently, text_pair
from beliefprobe.experiments.circuits.kernels import Direct
from beliefprobe.experiments.seat import Seat
from beliefprobe.hooks.circuits.interchange import Pair
from beliefprobe.tasks import History
from beliefprobe.tasks.buttons.history import RED


def answers_without(
    player: Seat,
    real: History,
    other: History,
    removed: Sequence[np.ndarray],
    *,
    progress: Progress = silently,
    batch_size: int | None = None,
) -> list[History]:
    """The real games' answers, for each mask of the parts that take their output from the other."""

    def pair(game: int) -> Pair:
        asked = (player.transcripts.questions(x, game, presses=False) for x in (real, other))
        return text_pair(*([fork for question in own for fork in question.forks] for own in asked))

    found, pairs = [], map(pair, range(len(real.games)))
    with progress("Removing parts", len(real.games)) as advance:
        for batch in player.engine.interchanges(pairs, batch_size):
            found.append([batch.patched(mask).cpu().double().numpy() for mask in removed])
            advance(len(batch.pairs))
            del batch
    readout = np.concatenate(player.readout)
    logits = np.concatenate(found, 1).reshape(len(removed), -1, len(readout)) @ readout
    histories = [deepcopy(real) for _ in removed]
    for history, own in zip(histories, logits, strict=True):
        history.answer_probs[real.asked] = softmax(own, 1)
    return histories


def predicted_without(
    real: History, other: History, direct: Direct, removed: np.ndarray
) -> History:
    """The same answers, if those parts acted only directly, and just as their kernels say."""
    kernel, width = direct.kernel(direct.effects @ removed), real.asked.shape[1]
    cells, counts = (np.pad(x[0], (0, width - len(x[0]))) for x in (kernel.cells, kernel.weights))
    by_lag = (cells * counts).sum(0) / counts.sum(0).clip(min=1)
    round, flipped = np.indices((width, width))
    weights = np.tril(np.where(counts > 0, cells, by_lag)[round, round - flipped])
    reddened = (other.outcomes == RED).astype(float) - (real.outcomes == RED)
    change = weights @ (reddened[..., None] * real.one_hot(real.choices))
    return replace(real, answer_probs=softmax(np.log(real.answer_probs) + change, -1))
