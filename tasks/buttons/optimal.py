"""The best way to sample, exactly, by dynamic programming over the counts of colours.

A state is how often each button has shown each colour. Buttons are interchangeable, so states that
differ only in their order are one. With p the posterior, and N hidden from the player,

    V[t](s)    = P(N = t) · max p(s) + E[max of Q[t](s, a) over the available buttons a]
    Q[t](s, a) = Σ_colour P(colour | s, a) · V[t+1](s after that colour from a)

Evidence never hurts a Bayesian, so an occluded button is never worth pressing.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import comb, softmax

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons.cognition import Seen, most_probable
from beliefprobe.tasks.buttons.game import MAX_ROUNDS, Game
from beliefprobe.tasks.buttons.history import GREEN, RED
from beliefprobe.tasks.buttons.memories import evidence
from beliefprobe.tasks.buttons.samplers import Sampler

MAX_CELLS = 20_000_000  # states × buttons
# A state's key is the sum of one random 64-bit number per button, chosen by its two counts. So it
# ignores their order. Two states of the largest round share a key with odds below one in a million.
_CODES = np.random.default_rng(0).integers(2**64, size=(MAX_ROUNDS + 1,) * 2, dtype=np.uint64)
_ONE_MORE = np.eye(2, dtype=np.uint8)  # (colour, count)


class TooManyStatesError(InputError):
    """The game is too large to solve exactly."""


@dataclass(frozen=True)
class _Round:
    """The states after some number of presses, and where one more press leads."""

    keys: np.ndarray  # (state,), ascending
    p: np.ndarray  # (state, button)
    following: np.ndarray  # (state, button, colour): an index into the next round's states


class Optimal(Sampler):
    """The agent with the highest success: the best available press, then the MAP answer.

    `lengths` and `offers` replace those of the game, for games that were dealt otherwise.
    """

    def __init__(
        self, game: Game, lengths: np.ndarray | None = None, offers: np.ndarray | None = None
    ) -> None:
        if game.hazard:
            raise InputError("The best sampler is known only for a bias that stays: hazard=0.")
        self.game = game
        lengths = game.lengths if lengths is None else lengths
        self._by_rank = _first_available(game.offers if offers is None else offers)
        self._rounds = _unfold(game, len(lengths))
        self.states = sum(len(round.keys) for round in self._rounds)

        self._values = [lengths[-1] * self._rounds[-1].p.max(1)]
        for round, ends in zip(self._rounds[-2::-1], [*lengths[-2::-1], 0], strict=True):
            q = self._q(round.p, self._values[0][round.following])
            self._values.insert(0, ends * round.p.max(1) - np.sort(-q) @ self._by_rank)
        self.success = float(self._values[0][0])

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        after = seen.choices.shape[1] + 1
        following = self._rounds[after].keys.searchsorted(_following_keys(seen.counts()))
        return most_probable(self._q(seen.belief(), self._values[after][following]) * available)

    def by_rounds(self) -> np.ndarray:
        """(round,): the success in games of N = 1, 2, and so on."""
        steps = zip(self._rounds, self._values[1:], strict=False)
        return self._follow(self._presses(self._q(x.p, v[x.following])) for x, v in steps)

    def greedy_by_rounds(self) -> np.ndarray:
        """The same, pressing the most probable available button."""
        return self._follow(self._presses(round.p) for round in self._rounds[:-1])

    def random_by_rounds(self) -> np.ndarray:
        """The same, pressing any available button."""
        return self._follow(np.full_like(x.p, 1 / self.game.buttons) for x in self._rounds[:-1])

    def _colours(self, p: np.ndarray) -> np.ndarray:
        """(..., button) -> (..., button, colour): what a press would show."""
        red = p * self.game.biased_rate + (1 - p) * self.game.fair_rate
        return np.stack([1 - red, red], -1)

    def _q(self, p: np.ndarray, next_values: np.ndarray) -> np.ndarray:
        return np.einsum("sbc,sbc->sb", self._colours(p), next_values)

    def _presses(self, preference: np.ndarray) -> np.ndarray:
        """How often each button is the most preferred of those available."""
        return self._by_rank[(-preference).argsort(-1).argsort(-1)]

    def _follow(self, presses: Iterable[np.ndarray]) -> np.ndarray:
        """Carry the probability of each state forwards, and score the MAP answer every round."""
        reached: np.ndarray = np.ones(1)
        success = []
        for round, after, press in zip(self._rounds, self._rounds[1:], presses, strict=False):
            flow = (reached[:, None] * press)[..., None] * self._colours(round.p)
            reached = np.bincount(round.following.ravel(), flow.ravel())
            success.append(reached @ after.p.max(1))
        return np.array(success)


def count_states(buttons: int, rounds: int) -> np.ndarray:
    """The states after 0, 1, … `rounds` presses: multisets of pairs, by Pólya's recurrence."""
    total = np.arange(rounds + 1)
    ways = [(total == 0).astype(float)]
    for size in range(1, buttons + 1):
        cycles = (np.where(total % i, 0, total // i + 1) for i in range(1, size + 1))
        ways.append(sum(map(np.convolve, cycles, ways[::-1]), np.zeros(1))[: rounds + 1] / size)
    return ways[-1]


def _unfold(game: Game, rounds: int) -> list[_Round]:
    states = count_states(game.buttons, rounds).cumsum()
    if (longest := int((states * game.buttons <= MAX_CELLS).sum()) - 1) < rounds:
        raise TooManyStatesError(
            f"{game.buttons} buttons over {rounds} rounds have {states[-1]:.2g} states. With that "
            f"many buttons, the optimum can be found for up to {longest} rounds."
        )
    delta = evidence(game, np.array([GREEN, RED]))
    counts = np.zeros((1, game.buttons, 2), dtype=np.uint8)
    keys, unfolded = np.zeros(1, dtype=np.uint64), []
    for _ in range(rounds):
        next_keys, first, following = np.unique(
            _following_keys(counts), return_index=True, return_inverse=True
        )
        following = following.reshape(counts.shape).astype(np.int32)
        unfolded.append(_Round(keys, softmax(counts @ delta, -1), following))
        state, button, colour = np.unravel_index(first, counts.shape)
        keys, counts = next_keys, counts[state]
        counts[np.arange(len(keys)), button, colour] += 1
    return [*unfolded, _Round(keys, softmax(counts @ delta, -1), np.zeros(0, dtype=np.int32))]


def _following_keys(counts: np.ndarray) -> np.ndarray:
    """(state, button, count) -> (state, button, colour): the key after that press and colour."""
    now = _CODES[counts[..., 0], counts[..., 1]]
    after = counts[..., None, :] + _ONE_MORE
    return (now.sum(1, keepdims=True) - now)[..., None] + _CODES[after[..., 0], after[..., 1]]


def _first_available(offers: np.ndarray) -> np.ndarray:
    """(rank,): the chance that a button is available while all that rank above it are not."""
    buttons = len(offers)
    below, size = np.arange(buttons)[::-1, None], np.arange(1, buttons + 1)
    return (comb(below, size - 1) / comb(buttons, size)) @ offers
