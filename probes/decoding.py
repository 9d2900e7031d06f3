"""Sweep linear probes over layers, one layer in memory at a time, with their baselines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from beliefprobe.probes.design import Design, other_games
from beliefprobe.probes.nested import HeldOut, Nested
from beliefprobe.probes.scores import Scorer, estimate

ALPHAS = tuple(np.logspace(-2, 6, 13).tolist())
FIRST_ROUND = 3  # Earlier prefixes repeat across games, so held-out rows would not be new.

Layers = np.ndarray | torch.Tensor | Iterable[Any]


@dataclass(frozen=True)
class Decoding:
    """Scores are R² with a 95% interval. Each baseline b adds the columns b (its R²), and gain_b,
    gain_b_low and gain_b_high (the paired difference)."""

    layers: pd.DataFrame  # a row per target and layer; `tied` if not reliably below the best
    best: pd.DataFrame  # a row per target, with the layer chosen inside each outer fold
    rounds: pd.DataFrame  # a row per target, layer and round


def sweep(x: Layers, y: Any, groups: Any, *, rounds: Any = None, **options: Any) -> pd.DataFrame:
    """Held-out R² of one target at each layer: layer, r2, low, high.

    `x` is (row, layer, d_model), or yields (row, d_model) layer by layer; `y` is (row, k).
    The options are those of `decode`, which also gives baselines and the best layer.
    """
    layers = decode(x, {"y": y}, groups, rounds=rounds, shuffled=False, **options).layers
    return layers[["layer", "r2", "low", "high"]]


def decode(
    x: Layers,
    targets: Mapping[str, Any],
    groups: Any,
    *,
    rounds: Any = None,
    baselines: Mapping[str, Any] | None = None,
    shuffled: bool = True,
    alphas: Sequence[float] = ALPHAS,
    standardise: bool = True,
    first_round: int = FIRST_ROUND,
    device: str | torch.device = "auto",
    seed: int = 0,
) -> Decoding:
    """Probe every layer for every target, with folds of whole `groups`.

    With `rounds`, R² is taken within each round from `first_round` on, then averaged.
    `baselines` are other features, (row, feature), that are probed in the same way.
    """
    groups = _labels("groups", groups, len(groups))
    rounds = None if rounds is None else _labels("rounds", rounds, len(groups))
    if not (len(alphas) and min(alphas) > 0):
        raise ValueError("alphas must be positive.")
    design = Design.build(groups, rounds, first_round=first_round, seed=seed)
    values = [_matrix(f"Target {name}", y, len(groups)).numpy() for name, y in targets.items()]
    ys = [y[design.rows] for y in values]
    if shuffled:
        ys += [y[other_games(design.group, design.round, seed=seed)] for y in ys]
    nested = Nested(design, ys, alphas=alphas, standardise=standardise, device=_device(device))
    for name, varies in zip(targets, nested.varies.T, strict=False):
        if not varies.any():
            raise ValueError(f"Target {name} is constant, so there is nothing to decode.")

    def fit(name: str, features: Any) -> HeldOut:
        return nested.fit(_matrix(name, features, len(groups))[design.rows])

    others = {name: fit(f"Baseline {name}", f) for name, f in (baselines or {}).items()}
    layers = [fit(f"Layer {i}", layer) for i, layer in enumerate(_by_layer(x))]
    if not layers:
        raise ValueError("x has no layers.")
    scorer = Scorer(design, nested.totals, nested.varies, seed=seed)
    return _tabulate(list(targets), layers, others, design, scorer)


def _tabulate(
    names: list[str],
    layers: list[HeldOut],
    others: dict[str, HeldOut],
    design: Design,
    scorer: Scorer,
) -> Decoding:
    """Columns of the scores beyond `names` are the same targets, shuffled."""
    n = len(names)
    baselines = {name: scorer.overall(held.errors)[:, :n] for name, held in others.items()}

    def table(scores: np.ndarray, layer: Any) -> pd.DataFrame:
        columns = {"target": names, "layer": layer}
        columns |= zip(("r2", "low", "high"), estimate(scores[:, :n]), strict=True)
        shuffled = {"shuffled": scores[:, n:]} if scores.shape[1] > n else {}
        for name, other in (shuffled | baselines).items():
            gains = (f"gain_{name}{end}" for end in ("", "_low", "_high"))
            columns[name] = other[0]
            columns |= zip(gains, estimate(scores[:, :n] - other), strict=True)
        return pd.DataFrame(columns)

    inner = np.stack([held.inner for held in layers])  # (layer, fold, target)
    errors = np.stack([held.errors for held in layers])  # (layer, row, target)
    chosen = inner.argmax(0).repeat([rows.stop - rows.start for rows in design.folds], axis=0)
    best = scorer.overall(np.take_along_axis(errors, chosen[None], 0)[0])
    leader = inner.mean(1).argmax(0)[:n]
    scores = np.stack([scorer.overall(layer) for layer in errors])  # (layer, sample, target)
    top = scores[leader, :, np.arange(n)].T
    by_layer = [
        table(score, layer).assign(tied=estimate(top - score[:, :n])[1] <= 0)
        for layer, score in enumerate(scores)
    ]

    rounds = [pd.NA] if design.rounds is None else design.rounds
    index = pd.MultiIndex.from_product([range(len(layers)), rounds, names])
    by_round = pd.Series(np.ravel([scorer.by_round(e)[:, :n] for e in errors]), index, name="r2")
    return Decoding(
        layers=pd.concat(by_layer, ignore_index=True),
        best=table(best, leader),
        rounds=by_round.rename_axis(["layer", "round", "target"]).reset_index(),
    )


def _by_layer(x: Layers) -> Iterator[Any]:
    if not isinstance(x, np.ndarray | torch.Tensor):
        return iter(x)
    if x.ndim != 3:
        raise ValueError(f"x must be (row, layer, d_model), not {tuple(x.shape)}.")
    return (x[:, layer] for layer in range(x.shape[1]))


def _matrix(name: str, values: Any, rows: int) -> torch.Tensor:
    if not isinstance(values, torch.Tensor):
        values = torch.from_numpy(np.require(values, requirements=["C", "W", "E"]))
    if values.ndim not in (1, 2) or len(values) != rows:
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but groups has {rows} rows.")
    values = values.detach().cpu().double().reshape(rows, -1)
    if not values.sum().isfinite():
        raise ValueError(f"{name} holds NaN or infinity.")
    return values


def _labels(name: str, values: Any, rows: int) -> np.ndarray:
    labels = np.asarray(values)
    if labels.shape != (rows,) or pd.isna(labels).any():
        raise ValueError(f"{name} needs one label for each of the {rows} rows.")
    return labels


def _device(name: str | torch.device) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cards = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if str(name) not in ["cpu", *cards, *(["cuda"] if cards else [])]:
        raise ValueError(f"Probes run in float64 on cpu or cuda; '{name}' is not available.")
    return torch.device(name)
