"""One layer's nested probe sweep, beside scikit-learn and himalaya on the same folds."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from himalaya import backend, kernel_ridge, ridge
from sklearn.base import BaseEstimator
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler
from timing import OURS, Case, Way

from beliefprobe import probes
from beliefprobe.probes.nested import ALPHAS
from beliefprobe.stats import FOLDS

Probe = Callable[[np.ndarray, np.ndarray, PredefinedSplit], BaseEstimator]


def grouped(x: np.ndarray, y: np.ndarray, inner: PredefinedSplit) -> BaseEstimator:
    return RidgeCV(ALPHAS, cv=inner).fit(x, y)


def ungrouped(x: np.ndarray, y: np.ndarray, _: PredefinedSplit) -> BaseEstimator:
    """Leaves out single rows, whose games stay in. That is quick, but another analysis."""
    return RidgeCV(ALPHAS).fit(x, y)


def himalaya(
    device: torch.device, x: np.ndarray, y: np.ndarray, inner: PredefinedSplit
) -> BaseEstimator:
    """In float32, and in the dual form if rows are few, as its documentation advises."""
    backend.set_backend("numpy" if device.type == "cpu" else "torch_cuda")
    kind = ridge.RidgeCV if len(x) > x.shape[1] else kernel_ridge.KernelRidgeCV
    options = {"fit_intercept": True, "solver_params": {"local_alpha": False}, "Y_in_cpu": True}
    return kind(np.array(ALPHAS), cv=inner, **options).fit(x.astype("f4"), y.astype("f4"))


def held_out_r2(probe: Probe, x: np.ndarray, y: np.ndarray, fold: np.ndarray, folds: int) -> float:
    errors, totals = 0.0, 0.0
    for train, test in list(PredefinedSplit(fold).split())[:folds]:
        z = StandardScaler().fit(x[train]).transform(x)
        guess = probe(z[train], y[train], PredefinedSplit(fold[train])).predict(z[test])
        errors += ((torch.as_tensor(guess).cpu().numpy() - y[test]) ** 2).sum()
        totals += ((y[train].mean(0) - y[test]) ** 2).sum()
    return 1 - errors / totals


def cases(device: torch.device, *, large: bool) -> Iterator[Case]:
    for width in (576, 4096):
        yield case(device, 13_300 if large else 1300, width)


def case(device: torch.device, rows: int, width: int) -> Case:
    rng = np.random.default_rng(0)
    groups, y = np.sort(rng.integers(rows * 2 // 19, size=rows)), rng.normal(size=(rows, 4))
    x = rng.normal(size=(rows, width)) + y @ rng.normal(0, 0.05, (4, width))
    folds, found = FOLDS if width < 1000 else 1, []

    def check(r2: float) -> None:
        assert abs(r2 - found[0].r2[0]) < (1e-3 if folds == FOLDS else 0.03), (r2, found[0].r2[0])

    ways = {OURS: Way(partial(probes.sweep, x[:, None], y, groups, device=device), found.append)}
    peers = {"`RidgeCV`": grouped, "himalaya": partial(himalaya, device), "ungrouped": ungrouped}
    for name, probe in peers.items():
        work = partial(held_out_r2, probe, x, y, probes.assign_folds(groups), folds)
        ways[name] = Way(work, check, share=folds / FOLDS, once=True)
    return Case("Probe sweep", f"{rows:,} × {width:,}", ways)
