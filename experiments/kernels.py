"""What weight does an earlier round get in the answer, in the activations, and from attention?"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pandas as pd

from beliefprobe import probes
from beliefprobe.probes.kernels import MIN_PER_LAG
from beliefprobe.tasks.episodes import Episodes
from beliefprobe.tasks.protocol import Task


def behavioural(flips: pd.DataFrame, *, seed: int) -> probes.Kernel | None:
    """From the effects of flipped outcomes on the answer's logits."""
    game, flipped, round, effect = (
        flips[name].to_numpy() for name in ("game", "flipped", "round", "effect")
    )
    return _of_means(effect, round, round - flipped, game, seed)


def encoder(task: Task, history: Episodes, *, seed: int) -> probes.Encoder:
    """Regresses the activations of the answer's token on each round's evidence, with whatever else
    that round showed regressed out. It takes layers that have been put `side_by_side`."""
    (games, columns), (inputs, others) = np.nonzero(history.asked), task.evidence(history)
    nuisance = None if others is None else others[games]
    return probes.Encoder(inputs[games], games, columns + 1, nuisance=nuisance, seed=seed)


def side_by_side(x: np.ndarray, history: Episodes) -> np.ndarray:
    """One row for an answer's forks: they are not independent, and the encoder needs that."""
    return x.reshape(history.asked.sum(), -1)


def attentional(
    layers: Iterable[tuple[np.ndarray, np.ndarray]], history: Episodes, *, seed: int
) -> probes.Kernel | None:
    """Each round's share of the attention that an answer token pays to rounds, over the null's.

    Each layer is `received` (row, head, span) and `uniform` (row, span).
    """
    got, due = reduce(np.add, (np.stack([x.mean(1, dtype=float), null]) for x, null in layers))
    games, columns = np.repeat(np.nonzero(history.asked), len(got) // history.asked.sum(), axis=1)
    span = np.arange(got.shape[1])
    visible = (span >= 1) & (span <= columns[:, None] + 1) & (due > 0)
    got, due = got * visible, due * visible
    rows, spans = np.nonzero(visible & (visible.sum(1) > 1)[:, None] & (got.sum(1) > 0)[:, None])
    shares = (got[rows, spans] / got.sum(1)[rows]) / (due[rows, spans] / due.sum(1)[rows])
    return _of_means(shares, columns[rows] + 1, columns[rows] + 1 - spans, games[rows], seed)


def _of_means(
    values: np.ndarray, rounds: np.ndarray, lags: np.ndarray, games: np.ndarray, seed: int
) -> probes.Kernel | None:
    """None unless enough games have an earlier round to weigh."""
    if len(np.unique(games[lags == 1])) < MIN_PER_LAG:
        return None
    return probes.Kernel.of_means(values, rounds, lags, games, seed)
