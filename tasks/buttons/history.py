"""One agent's games as arrays: the form that agents write and fits read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from beliefprobe.tasks.buttons.game import Deal, choose

MISSING = -1  # no choice, or no outcome
OTHER = -2  # a reply that names no button
GREEN, RED = 0, 1
_BY_GAME = ("games", "rounds", "available_known")


@dataclass(frozen=True)
class History:
    """Column t of a `round` axis holds the press of round t + 1, and the answer given after it.

    The answer after round N is the final one; earlier ones are forks.
    """

    games: np.ndarray  # (game,) their numbers or names
    rounds: np.ndarray  # (game,) N
    biased_at: np.ndarray  # (game, round), MISSING if unknown
    available: np.ndarray  # (game, round, button)
    available_known: np.ndarray  # (game,): if not recorded, every button counts as available
    choices: np.ndarray  # (game, round)
    outcomes: np.ndarray  # (game, round): RED, GREEN or MISSING
    sample_probs: np.ndarray  # (game, round, button), NaN if unknown
    asked: np.ndarray  # (game, round): whether the final question was put
    answers: np.ndarray  # (game, round)
    answer_probs: np.ndarray  # (game, round, button), NaN if unknown

    @classmethod
    def blank(
        cls,
        games: np.ndarray,
        rounds: np.ndarray,
        biased: np.ndarray,
        available: np.ndarray,
        available_known: np.ndarray | bool = True,
    ) -> Self:
        """Games in which nothing has been chosen yet. `biased` is (game,) or (game, round)."""
        shape = available.shape
        return cls(
            games=games,
            rounds=rounds,
            biased_at=np.full(shape[:2], biased if biased.ndim == 2 else biased[:, None]),
            available=available,
            available_known=np.full(len(games), available_known),
            choices=np.full(shape[:2], MISSING),
            outcomes=np.full(shape[:2], MISSING),
            sample_probs=np.full(shape, np.nan),
            asked=np.zeros(shape[:2], dtype=bool),
            answers=np.full(shape[:2], MISSING),
            answer_probs=np.full(shape, np.nan),
        )

    @property
    def buttons(self) -> int:
        return self.available.shape[-1]

    @property
    def played(self) -> np.ndarray:
        """(game, round): whether the game lasted that long."""
        return np.arange(self.choices.shape[1]) < self.rounds[:, None]

    @property
    def shown(self) -> np.ndarray:
        """(game, round): whether the round showed a colour."""
        return self.outcomes != MISSING

    @property
    def biased(self) -> np.ndarray:
        """(game,): the right final answer."""
        return self.biased_at[self.last]

    @property
    def last(self) -> tuple[np.ndarray, np.ndarray]:
        """The index of each game's last round, and so of its final answer."""
        return np.arange(len(self.games)), self.rounds - 1

    def one_hot(self, choices: np.ndarray) -> np.ndarray:
        """(...) -> (..., button), all zero where no button was named."""
        return (choices[..., None] == np.arange(self.buttons)).astype(float)

    def lacks(self, button: int) -> bool:
        """Whether the game seems not to have this button, as against the agent shunning it."""
        if any((x == button).any() for x in (self.choices, self.answers, self.biased)):
            return False
        offered = self.available[self.played][:, button].any()
        return not offered or bool((self.biased != MISSING).sum() >= 30)

    def take(self, games: Sequence[int] | np.ndarray) -> Self:
        """A copy of some of the games, by their index."""
        return type(self)(**{name: values[games] for name, values in vars(self).items()})

    def without_probabilities(self) -> Self:
        """The games as an onlooker would record them."""
        unknown = np.full_like(self.sample_probs, np.nan)
        return replace(self, sample_probs=unknown, answer_probs=unknown.copy())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The parts' games one after another, in as many columns as the widest has."""
        by_game = {name: np.concatenate([vars(x)[name] for x in parts]) for name in _BY_GAME}
        shape = (len(by_game["games"]), max(x.choices.shape[1] for x in parts), parts[0].buttons)
        unknown = np.full(shape[0], MISSING)
        whole, first = cls.blank(**by_game, biased=unknown, available=np.ones(shape, bool)), 0
        for part in parts:
            games, rounds = part.choices.shape
            for name in vars(whole).keys() - _BY_GAME:
                vars(whole)[name][first : first + games, :rounds] = vars(part)[name]
            first += games
        return whole


class Match:
    """The rules of play: turns policies into presses, outcomes and answers, for many games."""

    def __init__(self, deal: Deal) -> None:
        self.deal = deal
        self.history = History.blank(deal.games, deal.rounds, deal.biased_at, deal.available)

    def press(
        self, games: np.ndarray | int, round: int, policy: np.ndarray, choice: Any = None
    ) -> None:
        """An occluded button, or none, uses up the round and shows nothing.

        Without a `choice`, one is drawn from the policy.
        """
        at = (games, round - 1)
        if self.deal.presses is not None:
            choice = self.deal.presses[at]
        elif choice is None:
            choice = choose(policy, self.deal.sample_luck[at])
        valid = self.deal.available[*at, choice] & (choice != OTHER)
        colour = np.where(self.deal.red[*at, choice], RED, GREEN)
        self.history.choices[at] = choice
        self.history.outcomes[at] = np.where(valid, colour, MISSING)
        self.history.sample_probs[at] = policy

    def answer(
        self, games: np.ndarray | int, round: int, policy: np.ndarray, choice: Any = None
    ) -> None:
        """Answer the final question, put after `round`."""
        at = (games, round - 1)
        self.history.asked[at] = True
        drawn = choose(policy, self.deal.answer_luck[at])
        self.history.answers[at] = drawn if choice is None else choice
        self.history.answer_probs[at] = policy
