"""Synthetic activations with a known code, to find out what the analyses can and cannot tell."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import Seen, before
from beliefprobe.tasks.buttons.history import GREEN, RED
from beliefprobe.tasks.buttons.memories import memory


def _presses(seen: Seen) -> np.ndarray:
    return seen.showed(RED) + seen.showed(GREEN)


def _by_round(dh: np.ndarray) -> np.ndarray:
    """Each round in features of its own, kept from then on."""
    games, rounds, _ = dh.shape
    return (np.tri(rounds)[:, :, None] * dh[:, None]).reshape(games, rounds, -1)


def _by_lag(dh: np.ndarray) -> np.ndarray:
    """The same, but each round moves one place on with every new one."""
    return np.dstack(list(accumulate(range(dh.shape[1] - 1), lambda x, _: before(x), initial=dh)))


# From the games and a leak to the state after each round: (game, round, feature).
CODES: dict[str, Callable[[Seen, float], np.ndarray]] = {
    "accumulator": lambda seen, beta: memory(seen.dh, beta=beta),
    "counts": lambda seen, _: np.dstack([seen.showed(RED), seen.showed(GREEN)]).cumsum(1),
    "separate rounds": lambda seen, _: _by_round(seen.dh),
    "separate lags": lambda seen, _: _by_lag(seen.dh),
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
