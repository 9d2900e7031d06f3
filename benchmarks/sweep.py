"""Time one layer's nested probe sweep beside scikit-learn's RidgeCV, on the same folds.

python benchmarks/sweep.py --rows 13300 --width 576
"""

import argparse

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import hardware, interleave, show

from beliefprobe import probes
from beliefprobe.probes.decoding import ALPHAS


def ridge_cv(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    fold, errors, totals = probes.assign_folds(groups), 0.0, 0.0
    for train, test in PredefinedSplit(fold).split():
        probe = make_pipeline(StandardScaler(), RidgeCV(ALPHAS, cv=PredefinedSplit(fold[train])))
        errors += ((probe.fit(x[train], y[train]).predict(x[test]) - y[test]) ** 2).sum()
        totals += ((y[train].mean(0) - y[test]) ** 2).sum()
    return 1 - errors / totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=13_300)
    parser.add_argument("--width", type=int, default=576)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    groups = np.sort(rng.integers(options.rows * 2 // 19, size=options.rows))
    y = rng.normal(size=(options.rows, 4))
    x = rng.normal(size=(options.rows, options.width)) + y @ rng.normal(0, 0.05, (4, options.width))
    scores: dict[str, float] = {}

    def ours() -> None:
        scores["beliefprobe"] = probes.sweep(x[:, None], y, groups, device=options.device).r2[0]

    ours()
    ways = {"beliefprobe": ours, "RidgeCV": lambda: scores.update(RidgeCV=ridge_cv(x, y, groups))}
    times = interleave(ways, options.repeats)
    print(
        f"\n{options.rows:,} × {options.width}, float64, {hardware(torch.device(options.device))}"
    )
    print("R²:", ", ".join(f"{name} {r2:.5f}" for name, r2 in scores.items()), "\n")
    show(times)


if __name__ == "__main__":
    main()
