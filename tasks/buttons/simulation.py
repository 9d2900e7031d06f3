"""Let any agent play: one loop over rounds, for all games at once."""

from typing import Protocol

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.game import Deal, Game, deal
from beliefprobe.tasks.buttons.history import History, Match

MAX_CELLS = 30_000_000  # games × rounds × buttons, which take about 2 GB


class Policy(Protocol):
    """An agent. Both methods return probabilities, (game, button)."""

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray: ...

    def answer(self, seen: Seen) -> np.ndarray: ...


def simulate(
    agent: Policy, game: Game, *, games: int, seed: int = 0, forks: bool = True
) -> History:
    """Let the agent play games 0, 1, … of the seed. With `forks` it answers after every round."""
    if not (most := most_games(game)) >= games >= 1:
        raise InputError(f"With these settings, simulate from 1 to {most:,} games, not {games:,}.")
    return play_out(agent, game, deal(game, range(games), seed=seed), forks=forks)


def most_games(game: Game) -> int:
    return MAX_CELLS // (game.max_rounds * game.buttons)


def play_out(agent: Policy, game: Game, dealt: Deal, *, forks: bool) -> History:
    match = Match(dealt)
    history = match.history

    def seen(games: np.ndarray, rounds: int) -> Seen:
        return Seen.of(history, game, np.s_[games, :rounds])

    def checked(policy: np.ndarray, games: np.ndarray) -> np.ndarray:
        policy, shape = np.asarray(policy, dtype=float), (len(games), game.buttons)
        if policy.shape != shape or not ((policy >= 0).all() and np.allclose(policy.sum(1), 1)):
            raise InputError(
                f"In round {round}, the agent did not give {shape} probabilities, with each row "
                "summing to 1."
            )
        return policy

    for round in range(1, history.rounds.max() + 1):
        live = np.flatnonzero(history.rounds >= round)
        available = history.available[live, round - 1]
        match.press(live, round, checked(agent.press(seen(live, round - 1), available), live))
        asked = live if forks else np.flatnonzero(history.rounds == round)
        match.answer(asked, round, checked(agent.answer(seen(asked, round)), asked))
    return history


def redeal(history: History, game: Game, rng: np.random.Generator) -> Deal:
    """Games as long and as occluded as these, with everything else drawn afresh."""
    shape = history.available.shape
    first = rng.integers(game.buttons, size=len(history.games))
    colours, luck = rng.random(shape), rng.random((2, *shape[:2]))
    biased = game.wander(first, rng.random(shape[:2]) if game.hazard else np.ones(shape[:2]))
    red = colours < game.rates(biased)
    return Deal(history.games, history.rounds, biased, history.available, red, *luck)
