"""The point fit, beside a vectorised numpy likelihood under scipy, with numerical gradients."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import minimize
from timing import OURS, Case, Way

from beliefprobe.fitting import point_fit
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.tasks import Game, History, load_agent, simulate
from beliefprobe.tasks.buttons.cognition import increments
from beliefprobe.tasks.buttons.memories import retention

GAME = Game()


@one_thread()
def scipy_fit(history: History, *, button_axis: int) -> float:
    """β by L-BFGS-B from one start. With `button_axis` 0 it has our layout, which is the faster."""
    dh, choices, answers = (
        increments(GAME, history.choices, history.outcomes),
        history.choices,
        history.answers,
    )
    games, rounds = dh.shape[:2]
    dh = np.ascontiguousarray(dh.transpose(1, 0, 2) if button_axis else dh.transpose(2, 1, 0))
    phases = []
    for rows, chosen, after in ((history.played, choices, 0), (history.asked, answers, 1)):
        game, column = np.nonzero(rows)
        tables = history.one_hot(chosen[rows]), (history.available[rows] - 1.0) * (1 - after)
        tables = [np.ascontiguousarray(x if button_axis else x.T) for x in tables]
        phases.append(((column + after) * games + game, *tables))

    def loss(x: np.ndarray) -> float:
        kernel = np.vstack([np.zeros(rounds), retention(rounds, beta=x[0])])
        h = (
            np.tensordot(kernel, dh, 1).reshape(-1, 4)
            if button_axis
            else (kernel @ dh).reshape(4, -1)
        )
        total = 1e-3 * x[1:] @ x[1:]
        for (cells, target, hidden), (kappa, *bias) in zip(
            phases, x[2:].reshape(2, 4), strict=True
        ):
            logits = kappa * h.take(cells, 1 - button_axis) + x[1] * hidden
            logits += np.expand_dims([0, *bias], 1 - button_axis)
            logits -= logits.max(button_axis, keepdims=True)
            total += np.log(np.exp(logits).sum(button_axis)).sum() - np.vdot(logits, target)
        return total / games

    bounds = [(-1, 1)] + [(None, None)] * 9
    return minimize(loss, np.zeros(10), method="L-BFGS-B", bounds=bounds).x[0]


def cases(_device: object, *, large: bool) -> Iterator[Case]:
    games, agent = 14_000 if large else 140, load_agent("Humans", GAME)[1]
    history = simulate(agent, GAME, games=games, forks=False).without_probabilities()
    ours = partial(point_fit, history, GAME)
    check = partial(np.testing.assert_allclose, ours().beta, atol=1e-3)
    ways = {
        OURS: Way(ours),
        "scipy": Way(partial(scipy_fit, history, button_axis=1), check),
        "scipy in our layout": Way(partial(scipy_fit, history, button_axis=0), check),
    }
    yield Case("Point fit", f"{games:,} games", ways)
