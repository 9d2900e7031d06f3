"""What weight does an earlier round get in the answer, in the activations, and from attention?"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pandas as pd

from beliefprobe import probes
from beliefprobe.probes.kernels import MIN_PER_LAG
from beliefprobe.tasks import Agent, Game, History
from beliefprobe.tasks.buttons.cognition import Seen, evidence
from beliefprobe.tasks.buttons.history import GREEN, RED


def behavioural(flips: pd.DataFrame, *, seed: int) -> probes.Kernel | None:
    """From the effects of flipped outcomes on the answer's logits."""
    game, flipped, round, effect = (
        flips[name].to_numpy() for name in ("game", "flipped", "round", "effect")
    )
    return _of_means(effect, round, round - flipped, game, seed)


def predicted_effects(agent: Agent, game: Game, lags: np.ndarray) -> np.ndarray:
    """The cognitive model's behavioural kernel: κ_f (δ_RED − δ_GREEN) (1 − β)^lag."""
    red, green = evidence(game, np.array([RED, GREEN]))
    return agent.kappa_f * (red - green) * (1 - agent.beta) ** lags


def encoder(history: History, game: Game, *, seed: int) -> probes.Encoder:
    """Regresses the answer token's activations on each round's Δh.

    Δh also tells which button was pressed, and later presses follow earlier colours. So each
    round's press, without its colour, is regressed out.
    """
    (games, columns), seen = np.nonzero(history.asked), Seen.of(history, game)
    presses = seen.showed(RED) + seen.showed(GREEN)
    return probes.Encoder(seen.dh[games], games, columns + 1, nuisance=presses[games], seed=seed)


def attentional(
    layers: Iterable[tuple[np.ndarray, np.ndarray]], history: History, *, seed: int
) -> probes.Kernel | None:
    """Each round's share of the attention that an answer token pays to rounds, over the null's.

    Each layer is `received` (row, head, span) and `uniform` (row, span).
    """
    got, due = reduce(np.add, (np.stack([x.mean(1, dtype=float), null]) for x, null in layers))
    games, columns = np.nonzero(history.asked)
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
