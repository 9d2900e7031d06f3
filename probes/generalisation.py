"""How far a probe carries: to other conditions, from fewer games, and to reordered games."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from beliefprobe.errors import InputError, check_seed
from beliefprobe.probes.design import Design, TooFewGamesError, assign_folds, by_length
from beliefprobe.probes.inputs import labels, matrix
from beliefprobe.probes.linear import Linear
from beliefprobe.probes.nested import Nested
from beliefprobe.probes.scores import Scorer
from beliefprobe.stats import FOLDS
from beliefprobe.stats.bootstrap import columns, shared_resamples

_FEWEST_GAMES = 20


class Sample(NamedTuple):
    """One condition's rows. `x` is (row, d_model), or a function that reads that."""

    x: Any | Callable[[], Any]
    y: Any
    groups: Any
    rounds: Any = None


class _Condition:
    """A sample's rows that can be scored, sorted by fold."""

    def __init__(self, sample: Sample, fold: pd.Series | None, device: Any, seed: int) -> None:
        groups, rounds = labels(sample.groups, sample.rounds)
        given = None if fold is None else fold[groups].to_numpy()
        self.design = design = Design.build(groups, rounds, seed=seed, fold=given)
        self._x, self._rows = sample.x, len(groups)
        self.y = matrix("y", sample.y, len(groups))[design.rows]
        self.rounds = None if rounds is None else rounds[design.rows]
        self.nested = Nested(design, [self.y], device=device)
        if not self.nested.varies.any():
            raise InputError("The target is constant, so there is nothing to decode.")
        self.scorer = Scorer(design, self.nested.totals, self.nested.varies, seed=seed)

    def x(self) -> np.ndarray:
        x = self._x() if callable(self._x) else self._x
        return matrix("x", x, self._rows)[self.design.rows]

    def predict(self, probes: list[Linear], x: np.ndarray) -> np.ndarray:
        """Each fold's rows, by the probe that has not seen it."""
        return np.vstack(
            [
                probe(x[rows], None if self.rounds is None else self.rounds[rows])
                for probe, rows in zip(probes, self.design.folds, strict=True)
            ]
        )

    def r2(self, guesses: np.ndarray) -> np.ndarray:
        return self.scorer.overall(np.square(self.y - guesses).sum(1, keepdims=True))[:, 0]

    def training_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of its round in the other folds."""
        means, by_round = [], np.eye(self.design.round.max() + 1)[self.design.round]
        for rows in self.design.folds:
            others = by_round.copy()
            others[rows] = 0
            means.append(by_round[rows] @ ((others / others.sum(0)).T @ values))
        return np.vstack(means)


def transfer(
    samples: Mapping[Any, Sample], *, device: str | torch.device = "auto", seed: int = 0
) -> pd.DataFrame:
    """Fit in each condition, and test in each, on games that the fit has seen in no condition.

    A row per `train` and `test`. `r2` is for the probe as it is. `r` is its correlation with the
    target within rounds, which forgives a shift or a change of scale: it asks about the direction.
    """
    if len({sample.rounds is None for sample in samples.values()}) != 1:
        raise InputError("Give at least one sample, and rounds for all or for none.")
    groups = np.concatenate([labels(sample.groups, None)[0] for sample in samples.values()])
    fold = pd.Series(assign_folds(groups, seed=seed)).groupby(groups).first()
    conditions = {name: _Condition(sample, fold, device, seed) for name, sample in samples.items()}
    probes = {name: own.nested.fit(own.x()).probes for name, own in conditions.items()}
    if len({by_fold[0].weights.shape for by_fold in probes.values()}) > 1:
        raise InputError("The conditions' activations, or their targets, differ in width.")

    rows: list[dict[str, Hashable | np.ndarray]] = []
    for test, own in conditions.items():
        x = own.x()
        x_means, y = own.training_means(x), own.y - own.training_means(own.y)
        for train, by_fold in probes.items():
            guesses = own.predict(by_fold, x)
            moved = guesses - own.predict(by_fold, x_means)
            sums = (np.vecdot(other, moved)[:, None] for other in (y, moved))
            r = columns(["r", "r_low", "r_high"], own.scorer.correlation(*sums)[:, 0])
            r2 = columns(["r2", "r2_low", "r2_high"], own.r2(guesses))
            rows.append({"train": train, "test": test, **r, **r2})
    return pd.DataFrame(rows)


def learning_curve(
    sample: Sample, *, device: str | torch.device = "auto", seed: int = 0
) -> pd.DataFrame:
    """Held-out R² by the number of training games, halving from all: games, r2, low, high.

    Every size is scored on the same rows: the rounds that the smallest can be fitted on. A size
    that leaves no round with 10 games has no row.
    """
    own = _Condition(sample, None, device, seed)
    x, design, rng = own.x(), own.design, np.random.default_rng(seed)
    sizes = [design.group.max() + 1 - np.bincount(design.fold[_firsts(design.group)]).max()]
    while sizes[0] // 2 >= _FEWEST_GAMES:
        sizes.insert(0, sizes[0] // 2)

    def fit(size: int, fold: int) -> Linear:
        rows = np.flatnonzero(design.fold != fold)
        rank = by_length(design.group[rows], rng)  # Even steps through it keep the mix of lengths.
        rows = rows[np.isin(rank, np.linspace(0, rank.max(), size).round())]
        rounds = None if own.rounds is None else own.rounds[rows]
        part = Design.build(design.group[rows], rounds, seed=seed)
        rows = rows[part.rows]
        return Nested(part, [own.y[rows]], device=device).final(x[rows])

    def common() -> np.ndarray:
        unfitted = np.isnan(list(by_size.values())).any((0, 2))
        return np.setdiff1d(design.round, design.round[unfitted])

    by_size: dict[int, np.ndarray] = {}
    for size in sizes:
        with suppress(TooFewGamesError):
            by_size[size] = own.predict([fit(size, fold) for fold in range(FOLDS)], x)
    while by_size and not len(common()):
        del by_size[min(by_size)]
    if not by_size:
        return pd.DataFrame(columns=["games", "r2", "low", "high"])
    guesses = np.stack(list(by_size.values()))
    guesses[:, ~np.isin(design.round, common())] = np.nan
    scores = np.stack(list(map(own.r2, guesses)), axis=1)
    return pd.DataFrame({"games": list(by_size)} | columns(["r2", "low", "high"], scores))


def _firsts(group: np.ndarray) -> np.ndarray:
    return np.unique(group, return_index=True)[1]


def twin_slope(decoded: np.ndarray, predicted: np.ndarray, *, seed: int = 0) -> dict[str, float]:
    """How much of a predicted difference between twins is decoded: slope, low, high.

    Both are (pair, k), with one pair for each game. A code blind to the difference gives 0.
    """
    check_seed(seed)
    if np.ndim(decoded) != 2 or np.shape(decoded) != np.shape(predicted) or not len(decoded):
        raise InputError("decoded and predicted must both be (pair, k), with at least one pair.")
    counts = shared_resamples(len(decoded), seed)
    slopes = counts @ np.vecdot(decoded, predicted) / (counts @ np.vecdot(predicted, predicted))
    return {name: float(x) for name, x in columns(["slope", "low", "high"], slopes).items()}
