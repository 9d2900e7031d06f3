"""What a latent says that a counterfactual should do to the answer, beside what a patch did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.patching import Change
from beliefprobe.fitting.protocol import HEADLINE, Belief
from beliefprobe.probes.directions import encoding_directions
from beliefprobe.tasks.buttons.memories import centred
from beliefprobe.tasks.episodes import Pairs
from beliefprobe.tasks.protocol import Task


def expected_change(belief: Belief, pairs: Pairs, target: str, training: Any) -> np.ndarray:
    """(pair, answer). For h it is the fitted model's. Any other latent gets the linear `readout`
    that the `training` games give it."""
    if target == HEADLINE:
        return pairs.change(belief.logits(pairs.real), belief.logits(pairs.other))
    return readout_change(belief, pairs, target, training)


def readout_change(belief: Belief, pairs: Pairs, target: str, training: Any) -> np.ndarray:
    real, other = (belief.latent(target, x, belief.task.answer_site) for x in pairs[:2])
    return pairs.change(real, other) @ readout(
        belief, target, training, np.log(training.answer_probs)
    )


def readout(belief: Belief, target: str, games: Any, logits: np.ndarray) -> np.ndarray:
    """(column, answer): how some (game, round, answer) logits move with a latent, within rounds."""
    latent = belief.latent(target, games, belief.task.answer_site)[games.asked]
    return encoding_directions(centred(logits[games.asked]), latent, np.nonzero(games.asked)[1])


def predictions(task: Task, pairs: Pairs, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction in which each answer's logits should move, (pair, answer), and how far.

    The direction is a unit vector that points toward RED in the changed round. Where the memory
    has forgotten that round, it is the direction in which a perfect memory would move.
    """
    (perfect, sign), size = task.toward(pairs), np.linalg.norm(change, axis=1)
    perfect = perfect * np.copysign(1, np.vdot(change, perfect))
    toward = np.where(size[:, None] > 1e-9, change, perfect)
    return toward * (sign / np.linalg.norm(toward, axis=1).clip(min=1e-300))[:, None], sign * size


def scored(
    changes: Sequence[Change], pairs: Pairs, along: np.ndarray, predicted: np.ndarray
) -> pd.DataFrame:
    """game, round, lag, site, layer, patch, observed and predicted."""
    pair, site, layer, patch, change = map(list, zip(*changes, strict=True))
    games = {"game": pairs.real.games[pair], "round": pairs.rounds[pair], "lag": pairs.lags[pair]}
    cells = {"site": site, "layer": pd.array(layer, "Int64"), "patch": patch}
    moves = {"observed": np.vecdot(change, along[pair]), "predicted": predicted[pair]}
    return pd.DataFrame(games | cells | moves)
