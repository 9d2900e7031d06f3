"""The cognitive model, run forwards: evidence, memory, posterior and policy.

After "Reasoning aligns language models to human cognition" (arXiv 2602.08693), section 7.
All of it is float64: at β = −1 the memory reaches 37,000 within 15 rounds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import GREEN, RED, History


@dataclass(frozen=True)
class Seen:
    """All that a player knows of some games: its presses so far, and their outcomes."""

    game: Game
    choices: np.ndarray  # (game, round)
    outcomes: np.ndarray  # (game, round)

    @classmethod
    def of(cls, history: History, game: Game, at: Any = ...) -> Self:
        """`at` picks some of the games, and their rounds so far."""
        return cls(game, history.choices[at], history.outcomes[at])

    @cached_property
    def pressed(self) -> np.ndarray:
        """(game, round, button): 1 for the button that was pressed, available or not."""
        return (self.choices[..., None] == np.arange(self.game.buttons)).astype(float)

    @cached_property
    def dh(self) -> np.ndarray:
        """(game, round, button): each round's Δh."""
        return increments(self.game, self.choices, self.outcomes)

    def showed(self, colour: int) -> np.ndarray:
        """(game, round, button): 1 where that button showed the colour."""
        return self.pressed * (self.outcomes == colour)[..., None]

    def counts(self) -> np.ndarray:
        """(game, button, 2): how often each button has shown GREEN, and RED."""
        return np.stack([self.showed(GREEN).sum(1), self.showed(RED).sum(1)], -1).astype(int)

    def belief(self) -> np.ndarray:
        """(game, button): the Bayesian posterior now."""
        return softmax(latest(self.dh, beta=0), -1)


@dataclass(frozen=True)
class Agent:
    """A policy proportional to exp(κ h) · ω · θ^(−occluded); s is for sampling, f for answers."""

    beta: float
    kappa_s: float
    kappa_f: float
    omega_s: tuple[float, ...] = (0.25,) * 4
    omega_f: tuple[float, ...] = (0.25,) * 4
    log_theta: float = 0.0

    def sample_logits(self, h: np.ndarray, available: np.ndarray) -> np.ndarray:
        """The press of round t, from h[t-1]."""
        return self.kappa_s * h + np.log(self.omega_s) - self.log_theta * ~available

    def answer_logits(self, h: np.ndarray) -> np.ndarray:
        """The answer after round t, from h[t]."""
        return self.kappa_f * h + np.log(self.omega_f)

    def sample_policy(self, h: np.ndarray, available: np.ndarray) -> np.ndarray:
        return softmax(self.sample_logits(h, available), -1)

    def answer_policy(self, h: np.ndarray) -> np.ndarray:
        return softmax(self.answer_logits(h), -1)

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        return self.sample_policy(latest(seen.dh, beta=self.beta), available)

    def answer(self, seen: Seen) -> np.ndarray:
        return self.answer_policy(latest(seen.dh, beta=self.beta))


def evidence(game: Game, outcomes: np.ndarray) -> np.ndarray:
    """δ: the log-likelihood ratio that the pressed button is the biased one; 0 with no outcome."""
    red = np.log(game.biased_rate / game.fair_rate)
    green = np.log((1 - game.biased_rate) / (1 - game.fair_rate))
    return red * (outcomes == RED) + green * (outcomes == GREEN)


def increments(game: Game, choices: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Δh = δ (e_a − 1/K), for a press of button a out of K. (...) -> (..., button)."""
    pressed = choices[..., None] == np.arange(game.buttons)
    return evidence(game, outcomes)[..., None] * (pressed - 1 / game.buttons)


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


def posterior(increments: np.ndarray) -> np.ndarray:
    """p[t]: the Bayesian posterior after round t, which is the softmax of a perfect memory."""
    return softmax(memory(increments, beta=0), -1)


def most_probable(p: np.ndarray) -> np.ndarray:
    """The MAP button as a distribution. Ties share it: argmax would favour A, as models do."""
    best = np.isclose(p, p.max(-1, keepdims=True), rtol=1e-9, atol=0)
    return best / best.sum(-1, keepdims=True)


def before(states: np.ndarray) -> np.ndarray:
    """The state that each round starts from: zero, then the state after the round before."""
    return np.concatenate([np.zeros_like(states[:, :1]), states[:, :-1]], axis=1)
