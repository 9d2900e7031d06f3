"""The cognitive model, run forwards: evidence, memory, posterior and policy.

After "Reasoning aligns language models to human cognition" (arXiv 2602.08693), section 7.
All of it is float64: at β = −1 the memory reaches 37,000 within 15 rounds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import logit, softmax

from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import GREEN, RED, History
from beliefprobe.tasks.buttons.memories import Memory, evidence, filtered, latest, memory

PAPERS = Memory()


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

    @cached_property
    def colours(self) -> tuple[np.ndarray, np.ndarray]:
        return self.showed(RED), self.showed(GREEN)

    @cached_property
    def posterior(self) -> np.ndarray:
        """(game, round, button): the exact one after each round, whatever the hazard."""
        return softmax(filtered(self.game, self.dh), -1)

    def showed(self, colour: int) -> np.ndarray:
        """(game, round, button): 1 where that button showed the colour."""
        return self.pressed * (self.outcomes == colour)[..., None]

    def counts(self) -> np.ndarray:
        """(game, button, 2): how often each button has shown GREEN, and RED."""
        return np.stack([self.showed(GREEN).sum(1), self.showed(RED).sum(1)], -1).astype(int)

    def belief(self) -> np.ndarray:
        """(game, button): the Bayesian posterior now."""
        h = now(filtered(self.game, self.dh)) if self.game.hazard else latest(self.dh, beta=0)
        return softmax(h, -1)


@dataclass(frozen=True)
class Agent:
    """A policy proportional to exp(κ h) · ω · θ^(−occluded); s is for sampling, f for answers."""

    beta: float
    kappa_s: float
    kappa_f: float
    omega_s: tuple[float, ...] = (0.25,) * 4
    omega_f: tuple[float, ...] = (0.25,) * 4
    log_theta: float = 0.0
    memory: Memory = PAPERS

    def states(self, seen: Seen) -> np.ndarray:
        """(game, round, button): h after each round."""
        if self.memory == PAPERS:
            return memory(seen.dh, beta=self.beta)
        return self.memory.states(seen.game, *seen.colours, self.beta)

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
        return self.sample_policy(self._now(seen), available)

    def answer(self, seen: Seen) -> np.ndarray:
        return self.answer_policy(self._now(seen))

    def _now(self, seen: Seen) -> np.ndarray:
        return latest(seen.dh, beta=self.beta) if self.memory == PAPERS else now(self.states(seen))


@dataclass(frozen=True, kw_only=True)
class Watcher(Agent):
    """It presses nothing, and its answer is each button's log-odds of showing RED next.

    If `saturating`, it takes softmax(κ h) for its belief in the biased button, and predicts from
    the game's rates. With β = 0 and κ = 1, that is the exact watcher.
    """

    game: Game
    saturating: bool = True

    def answer_logits(self, h: np.ndarray) -> np.ndarray:
        logits = self.kappa_f * h
        bias = np.log(self.omega_f) - np.log(self.omega_f).mean()
        return (red_odds(self.game, logits) if self.saturating else logits) + bias


def red_odds(game: Game, logits: np.ndarray) -> np.ndarray:
    """(..., button): the log-odds of RED in the next round, for a belief of softmax(logits)."""
    p = game.a_round_later(softmax(logits, -1))
    return logit(game.fair_rate + (game.biased_rate - game.fair_rate) * p)


def now(states: np.ndarray) -> np.ndarray:
    """(game, round, button) -> (game, button): the last state, or zero before the first round."""
    return states[:, -1:].sum(1)


def increments(game: Game, choices: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Δh = δ (e_a − 1/K), for a press of button a out of K. (...) -> (..., button)."""
    pressed = choices[..., None] == np.arange(game.buttons)
    return evidence(game, outcomes)[..., None] * (pressed - 1 / game.buttons)


def posterior(increments: np.ndarray) -> np.ndarray:
    """p[t]: the posterior after round t if the bias never moves: softmax of a perfect memory."""
    return softmax(memory(increments, beta=0), -1)


def most_probable(p: np.ndarray) -> np.ndarray:
    """The MAP button as a distribution. Ties share it: argmax would favour A, as models do."""
    best = np.isclose(p, p.max(-1, keepdims=True), rtol=1e-9, atol=0)
    return best / best.sum(-1, keepdims=True)


def before(states: np.ndarray) -> np.ndarray:
    """The state that each round starts from: zero, then the state after the round before."""
    return np.concatenate([np.zeros_like(states[:, :1]), states[:, :-1]], axis=1)
