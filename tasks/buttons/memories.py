"""Leaky memories of the buttons' colours. Each gives a state h that sums to 0 over the buttons.

evidence       h[t] = (1 − β) h[t-1] + Δh[t], with Δh the log-likelihood ratio: the paper's
change-point   the same, but h[t-1] first allows for a move of the bias. At β = 0 it is exact
weights        as `evidence`, with free weights for RED and for GREEN
counts         log((R + c) / (G + c)) of the discounted counts R and G, with a pseudo-count c
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.special import softmax

from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import GREEN, RED

MemoryName = Literal["evidence", "change-point", "weights", "counts"]
MEMORIES: tuple[MemoryName, ...] = get_args(MemoryName)
SHAPES = {"weights": "red_share", "counts": "pseudo_count"}  # what `Memory.shape` is called


@dataclass(frozen=True)
class Memory:
    """For `weights`, the shape is RED's part of the gap between the colours' weights: 1 counts
    only REDs, and 0.5 weighs both alike. That gap stays the paper's, so that κ keeps its unit."""

    name: MemoryName = "evidence"
    shape: float = 0

    def states(self, game: Game, red: np.ndarray, green: np.ndarray, beta: float) -> np.ndarray:
        """h after each round, from where each colour showed. All are (game, round, button)."""
        if self.name == "counts":
            reds, greens = (memory(x, beta=beta) + self.shape for x in (red, green))
            return centred(np.log(reds / greens))
        weights = evidence(game, np.array([RED, GREEN]))
        if self.name == "weights":
            weights = (weights[0] - weights[1]) * (self.shape - np.arange(2))
        increments = centred(weights[0] * red + weights[1] * green)
        if self.name == "change-point":
            return filtered(game, increments, beta=beta)
        return memory(increments, beta=beta)


def centred(values: np.ndarray) -> np.ndarray:
    """Less the mean over the last axis. numpy's own mean is slow along a short one."""
    return values @ (np.eye(size := values.shape[-1]) - 1 / size)


def filtered(game: Game, increments: np.ndarray, *, beta: float = 0) -> np.ndarray:
    """The centred log posterior of the biased button after each round, if β = 0."""
    if not game.hazard:
        return memory(increments, beta=beta)
    states = increments.copy()
    for t in range(1, states.shape[1]):
        prior = np.log(game.a_round_later(softmax(states[:, t - 1], -1)))
        states[:, t] += (1 - beta) * centred(prior)
    return states


def evidence(game: Game, outcomes: np.ndarray) -> np.ndarray:
    """δ: the log-likelihood ratio that the pressed button is the biased one; 0 with no outcome."""
    red = np.log(game.biased_rate / game.fair_rate)
    green = np.log((1 - game.biased_rate) / (1 - game.fair_rate))
    return red * (outcomes == RED) + green * (outcomes == GREEN)


def retention(rounds: int, *, beta: float) -> np.ndarray:
    """(1 − β)^(t − s): the weight of round s in the state after round t. (t, s), from round 1."""
    lag = np.arange(rounds)[:, None] - np.arange(rounds)
    return np.tril((1.0 - beta) ** np.abs(lag))


def memory(increments: np.ndarray, *, beta: float) -> np.ndarray:
    """h[t] = (1 − β) h[t-1] + Δh[t]: the state after round t. (game, round, button)."""
    return retention(increments.shape[1], beta=beta) @ increments


def latest(increments: np.ndarray, *, beta: float) -> np.ndarray:
    """The last state of `memory`, or zero before the first round. (game, button)."""
    return retention(increments.shape[1] + 1, beta=beta)[-1, 1:] @ increments
