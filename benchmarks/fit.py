"""Time the fit beside a vectorised numpy likelihood under scipy, with numerical gradients.

python benchmarks/fit.py --games 140 1400 55000
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from timing import interleave, show

from beliefprobe import study
from beliefprobe.fitting import describe, point_fit
from beliefprobe.fitting.threads import one_thread
from beliefprobe.tasks import Game, History, read_games
from beliefprobe.tasks.cognition import increments, retention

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


def compare(table: Path, repeats: int) -> None:
    [history] = read_games(table, GAME).values()
    command = [Path(sys.executable).with_name("beliefprobe"), "fit", table, "--json"]
    point_fits = {
        "beliefprobe": lambda: point_fit(history, GAME).beta,
        "scipy": partial(scipy_fit, history, button_axis=1),
        "scipy, buttons first": partial(scipy_fit, history, button_axis=0),
    }
    whole_fits = {
        "with intervals and rivals": partial(describe, history, GAME),
        "the same as a command, from CSV": partial(
            subprocess.run, command, capture_output=True, check=True
        ),
    }
    print("β:", ", ".join(f"{name} {fit():.4f}" for name, fit in point_fits.items()), "\n")
    show(interleave(point_fits | whole_fits, repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, nargs="+", default=[140, 1400])
    parser.add_argument("--agent", default="Humans")
    parser.add_argument("--forks", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for games in options.games:
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(scratch, "games.csv")
            study.simulate(options.agent, table, games=games, forks=options.forks)
            print(f"\n{options.agent}, {games:,} games, forks: {options.forks}")
            compare(table, options.repeats)


if __name__ == "__main__":
    main()
