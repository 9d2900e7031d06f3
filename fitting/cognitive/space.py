"""The ground of the cognitive space (Fig. 4A): success as a function of β and κ_f."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from beliefprobe.tasks import Game, simulate
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.memories import memory
from beliefprobe.tasks.buttons.samplers import Random

_GAMES = 4000


class Surface(NamedTuple):
    betas: np.ndarray
    kappas: np.ndarray
    success: np.ndarray  # (kappa, beta)


def success_surface(game: Game, kappas: np.ndarray) -> Surface:
    """For an unbiased agent that presses available buttons at random. Within about 0.005."""
    history = simulate(Random(), game, games=_GAMES, forks=False)
    seen, betas = Seen.of(history, game), np.linspace(-1, 1, 81)
    # An answer is right with its posterior probability, which is less noisy than a count.
    p = seen.posterior[history.last].T
    states = (memory(seen.dh, beta=beta)[history.last].T.copy() for beta in betas)
    success = [np.tensordot(softmax(kappas[:, None, None] * h, 1), p) / _GAMES for h in states]
    return Surface(betas, kappas, np.transpose(success))
