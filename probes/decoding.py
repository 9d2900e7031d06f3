"""Sweep linear probes over layers, one layer in memory at a time, with their baselines."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from beliefprobe.errors import InputError
from beliefprobe.probes.design import FIRST_ROUND, Design, other_games
from beliefprobe.probes.inputs import Layers, by_layer, labels, matrix
from beliefprobe.probes.linear import CrossFitted
from beliefprobe.probes.nested import ALPHAS, HeldOut, Nested
from beliefprobe.probes.scores import Scorer
from beliefprobe.stats.bootstrap import columns, with_interval

_OWN = "activations"


@dataclass(frozen=True)
class Decoding:
    """Scores are R² with a 95% interval. Each baseline or control b adds the columns b (its R²),
    and gain_b, gain_b_low and gain_b_high (the paired difference)."""

    layers: pd.DataFrame  # a row per target and layer; `tied` if not reliably below the best
    best: pd.DataFrame  # a row per target, with the layer chosen inside each outer fold
    rounds: pd.DataFrame  # a row per target, layer and round
    # By "activations" or a control's name, and by target: the probes behind `best`.
    probes: dict[str, dict[str, CrossFitted]] = field(default_factory=dict)
    # Of the activations: (1 + sample, target) for `best`, then the same for each layer. Decodings
    # of the same rows under one seed share their resamples, so their differences are paired.
    samples: np.ndarray = field(default_factory=lambda: np.empty(0))
    classified: "Decoding | None" = None  # the same for `classes`, with accuracy in place of r2
    subsets: dict[str, "Decoding"] = field(default_factory=dict)  # the same, scored on some rows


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
    contains: Mapping[str, Sequence[str]] | None = None,
    controls: Mapping[str, Layers] | None = None,
    classes: Collection[str] = (),
    subsets: Mapping[str, Any] | None = None,
    shuffled: bool = True,
    numbers: Sequence[int] | None = None,
    alphas: Sequence[float] = ALPHAS,
    standardise: bool = True,
    first_round: int = FIRST_ROUND,
    device: str | torch.device = "auto",
    seed: int = 0,
) -> Decoding:
    """Probe every layer for every target, with folds of whole `groups`.

    With `rounds`, R² is taken within each round from `first_round` on, then averaged.
    `baselines` are other features, (row, feature), and `controls` other networks' layers; both
    are probed in the same way. A baseline that `contains` the features of other baselines gets the
    best of its own score and theirs, as its extra features may only add noise.
    The targets in `classes`, which are positive in the right columns
    and 0 elsewhere, are also scored by how often the largest prediction is a right one.
    Each of `subsets` weighs the rows, (row,), for one more score of the same probes.
    Layers are labelled by `numbers`: by default those of a run's layers, or else from 0.
    """
    groups, rounds = labels(groups, rounds)
    if unknown := set(classes) - set(targets):
        raise InputError(f"The class {min(unknown)} is not one of the targets.")
    contains = contains or {}
    if unknown := set(contains).union(*contains.values()) - set(baselines or {}):
        raise InputError(f"`contains` names {min(unknown)}, which is not one of the baselines.")
    design = Design.build(groups, rounds, first_round=first_round, seed=seed)
    ys = [matrix(f"Target {name}", y, len(groups))[design.rows] for name, y in targets.items()]
    if shuffled:
        ys += [y[other_games(design.group, design.round, seed=seed)] for y in ys]
    nested = Nested(design, ys, alphas=alphas, standardise=standardise, device=device)
    for name, varies in zip(targets, nested.varies.T, strict=False):
        if not varies.any():
            raise InputError(f"Target {name} is constant, so there is nothing to decode.")

    def fit(name: str, features: Any) -> HeldOut:
        return nested.fit(matrix(name, features, len(groups), widen=False)[design.rows])

    fits = {name: [fit(f"Baseline {name}", f)] for name, f in (baselines or {}).items()}
    networks = {_OWN: x, **(controls or {})}
    for name, layers in networks.items():
        whose = "" if name == _OWN else f" of {name}"
        fits[name] = [fit(f"Layer {i}{whose}", f) for i, f in enumerate(by_layer(layers))]
        if not fits[name] or len(fits[name]) != len(fits[_OWN]):
            raise InputError(
                f"{'x' if name == _OWN else name} has {len(fits[name]) or 'no'} layers."
            )

    names, every = list(targets), np.arange(len(ys))
    depth = len(fits[_OWN])
    numbered = np.array(getattr(x, "numbers", range(depth)) if numbers is None else numbers)
    if numbered.shape != (depth,):
        raise InputError(f"numbers needs one for each of the {depth} layers.")
    tabulate = partial(_tabulate, fits, contains, numbered)
    scorer = Scorer(design, nested.totals, nested.varies, seed=seed)
    result = tabulate(names, every, "r2", lambda held: held.errors, design, scorer)
    fold = pd.Series(design.fold).groupby(groups[design.rows]).first()
    for network in networks:
        result.probes[network] = {
            name: _cross_fitted(fits[network], numbered, i, nested.columns[i], fold)
            for i, name in enumerate(names)
        }
    for name, given in (subsets or {}).items():
        pooled, weights = _pooled(design, nested, name, matrix(name, given, len(groups)))
        scorer = Scorer(pooled, weights * nested.totals, weights.sum(0)[None] > 0, seed=seed)
        errors = partial(_weighted, weights)
        result.subsets[name] = tabulate(names, every, "r2", errors, pooled, scorer)
    if not classes:
        return result

    chosen = every[np.isin(np.resize(names, len(ys)), list(classes))]

    def misses(held: HeldOut) -> np.ndarray:
        rows = np.arange(len(design.rows))
        return np.stack([ys[i][rows, held.largest[:, i]] <= 0 for i in chosen], 1).astype(float)

    ones = np.ones((len(design.rows), len(chosen)))
    scorer = Scorer(design, ones, nested.varies[:, chosen], seed=seed)
    named = [name for name in names if name in classes]
    return replace(result, classified=tabulate(named, chosen, "accuracy", misses, design, scorer))


def _pooled(
    design: Design, nested: Nested, name: str, weights: np.ndarray
) -> tuple[Design, np.ndarray]:
    """A subset leaves some rounds too few rows for an R² of their own. So its rows are scored as
    one round, with errors in units of their round's variance. The weights are (row, target)."""
    if weights.shape[1] > 1 or weights.min() < 0 or not weights[design.rows].any():
        raise InputError(
            f"Subset {name} needs a weight of 0 or more for each row, and scored rows."
        )
    variance = pd.DataFrame(nested.totals).groupby(design.round).transform("mean").to_numpy()
    scaled = weights[design.rows] / np.where(nested.varies[design.round], variance, np.inf)
    return replace(design, round=np.zeros_like(design.round), rounds=None), scaled


def _weighted(weights: np.ndarray, held: HeldOut) -> np.ndarray:
    return weights * held.errors


def _best_layers(layers: list[HeldOut]) -> np.ndarray:
    """(fold, target)."""
    return np.argmax([held.inner for held in layers], axis=0)


def _cross_fitted(
    layers: list[HeldOut], numbers: np.ndarray, target: int, own: slice, fold: pd.Series
) -> CrossFitted:
    best = _best_layers(layers)[:, target].tolist()
    probes = [layers[at].probes[i].only(own) for i, at in enumerate(best)]
    return CrossFitted(fold, numbers[best].tolist(), probes)


def _tabulate(
    fits: dict[str, list[HeldOut]],
    contains: Mapping[str, Sequence[str]],
    numbers: np.ndarray,
    names: list[str],
    targets: np.ndarray,
    score: str,
    loss: Callable[[HeldOut], np.ndarray],
    design: Design,
    scorer: Scorer,
) -> Decoding:
    """`targets` are those that `loss` gives: one for each name, then any that are shuffled."""
    n, by_layer, best = len(names), {}, {}
    for name, layers in fits.items():
        errors = np.stack([loss(held) for held in layers])  # (layer, row, target)
        chosen = _best_layers(layers)[design.fold][:, targets]
        best[name] = scorer.overall(np.take_along_axis(errors, chosen[None], 0)[0])
        by_layer[name] = np.stack([scorer.overall(layer) for layer in errors])
    for name, parts in contains.items():
        scores = np.stack([best[x] for x in (name, *parts)])  # (baseline, 1 + sample, target)
        by_layer[name] = np.take_along_axis(scores, scores[:, :1].argmax(0)[None], 0)
        best[name] = by_layer[name][0]

    def table(scores: dict[str, np.ndarray], layer: Any) -> pd.DataFrame:
        own, shuffled = np.hsplit(scores[_OWN], [n])
        rows = {"target": names, "layer": numbers[layer]} | columns([score, "low", "high"], own)
        for name, other in ({"shuffled": shuffled} | scores).items():
            if name != _OWN and other.size:
                gains = [f"gain_{name}{end}" for end in ("", "_low", "_high")]
                rows |= {name: other[0, :n]} | columns(gains, own - other[:, :n])
        return pd.DataFrame(rows)

    leader = np.argmax([held.inner.mean(0) for held in fits[_OWN]], axis=0)[targets[:n]]
    top = by_layer[_OWN][leader, :, np.arange(n)].T
    tables = [
        table({name: x[layer % len(x)] for name, x in by_layer.items()}, layer).assign(
            tied=with_interval(top - own[:, :n])[1] <= 0
        )
        for layer, own in enumerate(by_layer[_OWN])
    ]

    rounds = [pd.NA] if design.rounds is None else design.rounds
    index = pd.MultiIndex.from_product([numbers, rounds, names])
    values = np.ravel([scorer.by_round(loss(held))[:, :n] for held in fits[_OWN]])
    by_round = pd.Series(values, index, name=score).rename_axis(["layer", "round", "target"])
    return Decoding(
        pd.concat(tables, ignore_index=True),
        table(best, leader),
        by_round.reset_index(),
        samples=np.concatenate([best[_OWN][None], by_layer[_OWN]])[..., :n],
    )
