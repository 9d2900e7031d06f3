"""Which of two latents does a layer hold, and which does the answer use?

Related latents decode from one another, so a high R² for one says little. Only what tells them
apart counts here: what each explains beyond the other, of the activations or of a patch's effect.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.experiments.latents import Latents
from beliefprobe.probes.design import Design
from beliefprobe.probes.directions import encoding_directions, scaled, within
from beliefprobe.stats.bootstrap import shared_resamples, with_interval
from beliefprobe.tasks.buttons.memories import centred

LEAD = 2  # How many times the other's part the winner's must be.
MIN_TOGETHER = 0.005  # of what there is to explain
MIN_OWN = 0.005  # of what both explain together
MIN_SLOPE = 0.05  # of a patch's effect on the one that the winner predicts


class Parts(NamedTuple):
    """Shares of a sum of squares, each (1 + sample,) over resampled games."""

    first: np.ndarray  # what the first latent explains beyond the second
    second: np.ndarray
    together: np.ndarray

    def winner(self, untrained: "Parts | None" = None) -> int | None:
        """0, 1, or None if neither is reliably ahead. An `untrained` network that has as much of
        that latent alone shows that the architecture gives it."""
        for own, other in ((0, 1), (1, 0)):
            leads = [
                self.together - MIN_TOGETHER,
                self[own] - MIN_OWN * self.together,
                self[own] - LEAD * self[other],
                *([self[own] - LEAD * untrained[own]] if untrained else []),
            ]
            if all(with_interval(x)[1] > 0 for x in leads):
                return own
        return None


class Rivals:
    """Two latents at one site's rows, ready to explain any layer beyond the task's baselines."""

    def __init__(self, latents: Latents, names: Sequence[str], *, seed: int) -> None:
        self._design = design = Design.build(latents.games, latents.rounds, seed=seed)
        self._counts = shared_resamples(design.group.max() + 1, seed)
        # The forks of one round differ in their token, so each has a mean of its own.
        cell = latents.rounds * latents.forks + np.arange(len(latents.rounds)) % latents.forks
        self._cell, self._games = cell[design.rows], latents.games[design.rows]
        targets = [latents.target(name)[design.rows] for name in names]
        self._both = first, second = [scaled(x, self._cell) for x in targets]
        trivial = [x for name, x in latents.baselines.items() if name != "next_token"]
        base = within(np.hstack(trivial)[design.rows], self._cell)
        for name, target in zip(names, targets, strict=True):
            x = within(target, self._cell)
            if np.linalg.norm(x - base @ np.linalg.lstsq(base, x)[0]) <= 1e-6 * np.linalg.norm(x):
                raise InputError(
                    f"The task's baselines already hold all of {name}, so any other latent would "
                    "win against it. Choose another."
                )
        sets: tuple[list[np.ndarray], ...] = ([], [second], [first], [first, second])
        self._features = [np.hstack([base, *own]) for own in sets]

    def parts(self, x: np.ndarray) -> Parts:
        """Of the variance of a layer, (row, d_model), in held-out games."""
        x = within(x[self._design.rows], self._cell)
        x = x / np.where((spread := x.std(0)) > 0, spread, np.inf)
        errors = np.zeros((len(self._features), len(x)))
        for (i, features), rows in product(enumerate(self._features), self._design.folds):
            train = np.delete(np.arange(len(x)), rows)
            weights = np.linalg.pinv(features[train], rtol=1e-6) @ x[train]
            errors[i, rows] = np.square(x[rows] - features[rows] @ weights).sum(1)
        by_game = pd.DataFrame([*errors, np.vecdot(x, x)]).T.groupby(self._design.group).sum()
        return _parts(*(self._counts @ by_game.to_numpy()).T)

    def directions(self, x: np.ndarray, games: np.ndarray) -> np.ndarray:
        """Those along which either latent is encoded in these games."""
        rows = np.isin(self._games, games)
        both = np.hstack(self._both)[rows]
        return encoding_directions(x[self._design.rows[rows]], both, self._cell[rows])


def follows(
    observed: np.ndarray, predicted: Sequence[np.ndarray], *, seed: int
) -> tuple[Parts, int | None]:
    """The parts of the squared changes of patched answers, by what each latent predicts for them,
    and the winner. All are (pair, answer). The patch must carry some of the winner's prediction."""
    columns = np.stack([*predicted, centred(observed)], -1)
    sums = np.tensordot(shared_resamples(len(observed), seed), columns.mT @ columns, 1)
    grams, crosses, total = sums[:, :2, :2], sums[:, :2, 2], sums[:, 2, 2]
    slopes = crosses / grams.diagonal(axis1=1, axis2=2).clip(min=1e-300)
    first, second = (slopes * crosses).T
    both = np.vecdot(crosses, (np.linalg.pinv(grams, rtol=1e-9) @ crosses[..., None])[..., 0])
    parts = _parts(total, total - second, total - first, total - both, total)
    winner = parts.winner()
    carried = winner is not None and with_interval(slopes[:, winner])[1] > MIN_SLOPE
    return parts, winner if carried else None


def disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(pair,): how far two predictions, each (pair, answer), lie apart once their sizes agree."""
    one, other = (x / max(np.linalg.norm(x), 1e-300) for x in (first, second))
    return np.linalg.norm(one - other, axis=1)


def _parts(
    neither: np.ndarray, second: np.ndarray, first: np.ndarray, both: np.ndarray, total: np.ndarray
) -> Parts:
    """From the errors that are left with these latents."""
    return Parts(*((x - both) / total.clip(min=1e-300) for x in (second, first, neither)))
