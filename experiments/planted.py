"""Synthetic activations with a known code, to find out what the analyses can and cannot tell."""

from collections.abc import Callable

import numpy as np

from beliefprobe.tasks import Game, History
from beliefprobe.tasks.cognition import Seen, memory
from beliefprobe.tasks.history import GREEN, RED


def _presses(seen: Seen) -> np.ndarray:
    return seen.showed(RED) + seen.showed(GREEN)


def _stored(by_round: np.ndarray) -> np.ndarray:
    """Each round in features of its own, kept from then on."""
    games, rounds, _ = by_round.shape
    return (np.tri(rounds)[:, :, None] * by_round[:, None]).reshape(games, rounds, -1)


# From the games and a leak to the state after each round: (game, round, feature).
CODES: dict[str, Callable[[Seen, float], np.ndarray]] = {
    "accumulator": lambda seen, beta: memory(seen.dh, beta=beta),
    "counts": lambda seen, _: np.dstack([seen.showed(RED), seen.showed(GREEN)]).cumsum(1),
    "separate rounds": lambda seen, _: _stored(seen.dh),
    "last observation": lambda seen, _: np.dstack([seen.showed(RED), seen.showed(GREEN)]),
    "own choices": lambda seen, _: _presses(seen).cumsum(1),
    "last and own": lambda seen, _: np.dstack([seen.dh, _presses(seen).cumsum(1)]),
    "nothing": lambda seen, _: 0 * seen.dh,
}


class Planted:
    """A layer that holds one of CODES along random directions, beside Gaussian noise."""

    def __init__(
        self,
        code: str,
        history: History,
        game: Game,
        *,
        beta: float,
        noise: float = 0.5,
        d_model: int = 64,
        seed: int = 0,
    ) -> None:
        """In each round of these games, the code has the variance 1 in an average feature."""
        self._state = lambda games: CODES[code](Seen.of(games, game), beta)
        self._noise, self._rng = noise, np.random.default_rng([seed, 3])
        state = self._state(history)
        self._directions = self._rng.normal(size=(state.shape[2], d_model))
        spread = np.sqrt((state @ self._directions).var(0).mean(1))
        self._scale = np.where(spread > 0, spread, 1)[:, None]

    def __call__(self, history: History) -> np.ndarray:
        """(row, d_model) at the answer token, for those games or for their counterfactuals."""
        signal = (self._state(history) @ self._directions / self._scale)[history.asked]
        return signal + self._noise * self._rng.normal(size=signal.shape)
