"""The game: its settings, and everything that chance decides before a player moves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb
from string import ascii_uppercase
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from beliefprobe.errors import InputError, check_seed
from beliefprobe.errors.validation import Checked
from beliefprobe.stats import stream

MAX_ROUNDS = 100
Occlusion = Literal["uniform", "pilot", "none"]


class Game(Checked):
    """One button shows RED more often than the rest; the player has N presses to find it.

    N is uniform on `min_rounds..max_rounds` and hidden from the player. `occlusion` is one of:
    "uniform", a uniform number of hidden buttons from none to all but one; "pilot", each button
    available with probability 1/2, and one at random if that leaves none; "none".
    Between two rounds, the bias moves to one of the other buttons with probability `hazard`.
    """

    buttons: int = Field(default=4, ge=2, le=len(ascii_uppercase))
    biased_rate: float = Field(default=0.9, gt=0, lt=1)
    fair_rate: float = Field(default=0.5, gt=0, lt=1)
    min_rounds: int = Field(default=2, ge=1)
    max_rounds: int = Field(default=15, le=MAX_ROUNDS)
    occlusion: Occlusion = "uniform"
    hazard: float = Field(default=0, ge=0, lt=0.5)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_rounds > self.max_rounds:
            raise InputError("min_rounds must not exceed max_rounds")
        if self.biased_rate <= self.fair_rate:
            raise InputError("biased_rate must exceed fair_rate")
        return self

    @property
    def letters(self) -> str:
        """The buttons' names in tables, whatever a prompt calls them."""
        return ascii_uppercase[: self.buttons]

    @property
    def lengths(self) -> np.ndarray:
        """(round,): the probability that N is 1, 2, and so on."""
        possible = np.arange(1, self.max_rounds + 1) >= self.min_rounds
        return possible / possible.sum()

    @property
    def offers(self) -> np.ndarray:
        """(button,): the probability that a round offers 1 button, 2 buttons, and so on."""
        sizes = range(1, self.buttons + 1)
        weights: dict[Occlusion, list[int]] = {
            "uniform": [1 for _ in sizes],
            "pilot": [comb(self.buttons, size) + (size == 1) for size in sizes],
            "none": [size == self.buttons for size in sizes],
        }
        return np.array(weights[self.occlusion]) / sum(weights[self.occlusion])

    def rates(self, biased: np.ndarray) -> np.ndarray:
        """(...) -> (..., button): how often each button shows RED."""
        special = np.arange(self.buttons) == biased[..., None]
        return np.where(special, self.biased_rate, self.fair_rate)

    def wander(self, first: np.ndarray, luck: np.ndarray) -> np.ndarray:
        """(game,), and (game, round) uniform numbers -> (game, round): the biased button."""
        steps = np.zeros(luck.shape, dtype=int)
        moves = (luck < self.hazard) & (np.arange(luck.shape[1]) > 0)
        steps[moves] = 1 + luck[moves] / (self.hazard or 1) * (self.buttons - 1)
        return (first[:, None] + steps.cumsum(1)) % self.buttons

    def a_round_later(self, p: np.ndarray) -> np.ndarray:
        """(..., button): where the bias will be in the next round, from where it is now."""
        return (1 - self.hazard) * p + self.hazard * (1 - p) / (self.buttons - 1)


@dataclass(frozen=True)
class Deal:
    """The random draws of some games. Column t of a `round` axis is round t + 1."""

    games: np.ndarray  # (game,) their numbers
    rounds: np.ndarray  # (game,) N
    biased_at: np.ndarray  # (game, round)
    available: np.ndarray  # (game, round, button)
    red: np.ndarray  # (game, round, button): what each button would show if pressed
    sample_luck: np.ndarray  # (game, round): the uniform number that turns a policy into a press
    answer_luck: np.ndarray  # (game, round): the same for the answer after that round
    presses: np.ndarray | None = None  # (game, round): in a replay, those that must be made

    def take(self, games: Sequence[int] | np.ndarray) -> Self:
        """Some of the games, by their index."""
        return type(self)(**{name: x[games] for name, x in vars(self).items() if x is not None})


def deal(game: Game, games: Iterable[int], *, seed: int) -> Deal:
    """Draw each game from a generator seeded by (seed, game), so no game depends on another."""
    check_seed(seed)
    numbers = np.fromiter(games, dtype=np.int64)
    shape = (game.max_rounds + 1, 3 * game.buttons + 2)
    draws = np.array([stream(seed, "deal", n).random(shape) for n in numbers.tolist()])
    draws = draws.reshape(len(numbers), *shape)
    once, luck = draws[:, 0], draws[:, 1:, :2]
    colour, order, coin = np.split(draws[:, 1:, 2:], 3, axis=-1)

    rounds = game.min_rounds + (once[:, 0] * (game.max_rounds - game.min_rounds + 1)).astype(int)
    moves = np.ones(luck.shape[:2])
    if game.hazard:
        moves[:] = [stream(seed, "moves", n).random(game.max_rounds) for n in numbers.tolist()]
    biased = game.wander((once[:, 1] * game.buttons).astype(int), moves)
    available = _available(game, rank=order.argsort(-1), coin=coin)
    red = colour < game.rates(biased)
    return Deal(numbers, rounds, biased, available, red, luck[..., 0], luck[..., 1])


def _available(game: Game, *, rank: np.ndarray, coin: np.ndarray) -> np.ndarray:
    if game.occlusion == "uniform":
        return rank >= (coin[..., :1] * game.buttons).astype(int)
    if game.occlusion == "pilot":
        heads = coin < 0.5
        return np.where(heads.any(-1, keepdims=True), heads, rank == 0)
    return np.ones_like(rank, dtype=bool)


def choose(policy: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """The button that a uniform number selects from each policy. (..., button), (...) -> (...)."""
    return (policy.cumsum(-1)[..., :-1] <= luck[..., None]).sum(-1)
