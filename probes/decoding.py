"""Sweep linear probes over layers, one layer in memory at a time, with their baselines."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from beliefprobe.errors import InputError
from beliefprobe.probes.design import FIRST_ROUND, Design, other_games
from beliefprobe.probes.inputs import Layers, by_head, by_layer, labels, matrix
from beliefprobe.probes.linear import CrossFitted
from beliefprobe.probes.nested import ALPHAS, HeldOut, Nested
from beliefprobe.probes.scores import Scorer
from beliefprobe.probes.tabulation import OWN, Decoding, Fits, best_layers, tabulate


def sweep(x: Layers, y: Any, groups: Any, *, rounds: Any = None, **options: Any) -> pd.DataFrame:
    """Held-out R² of one target at each layer: layer, r2, low, high.

    `x` is (row, layer, d_model), or yields (row, d_model) layer by layer; `y` is (row, k).
    Layers of (row, head, d_head) get a row for each head, and a classifier gets accuracy for r2.
    The options are those of `decode`, which also gives baselines and the best layer.
    """
    found = decode(x, {"y": y}, groups, rounds=rounds, shuffled=False, **options)
    if options.get("estimator") is not None:
        found = found.classified or found
    return found.layers.filter(["layer", "head", "r2", "accuracy", "low", "high"])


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
    estimator: Any = None,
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
    A layer of (row, head, d_head), as at the hook z, gets a probe for each head.
    Any scikit-learn `estimator` takes the ridge's place. A classifier's targets are labels, or
    else are `classes`.
    """
    groups, rounds = labels(groups, rounds)
    if unknown := set(classes) - set(targets):
        raise InputError(f"The class {min(unknown)} is not one of the targets.")
    contains = contains or {}
    if unknown := set(contains).union(*contains.values()) - set(baselines or {}):
        raise InputError(f"`contains` names {min(unknown)}, which is not one of the baselines.")
    design = Design.build(groups, rounds, first_round=first_round, seed=seed)
    kind: Callable[..., Nested] = Nested
    if estimator is not None:
        from beliefprobe.probes.custom import Custom, as_targets

        kind = partial(Custom, estimator, seed=seed)
        targets, classes = as_targets(estimator, targets, classes)
    ys = [matrix(f"Target {name}", y, len(groups))[design.rows] for name, y in targets.items()]
    if shuffled:
        ys += [y[other_games(design.group, design.round, seed=seed)] for y in ys]
    nested = kind(design, ys, alphas=alphas, standardise=standardise, device=device)
    for name, varies in zip(targets, nested.varies.T, strict=False):
        if not varies.any():
            raise InputError(f"Target {name} is constant, so there is nothing to decode.")

    def fit(name: str, features: Any) -> HeldOut:
        return nested.fit(matrix(name, features, len(groups), widen=False)[design.rows])

    fits = {name: [fit(f"Baseline {name}", f)] for name, f in (baselines or {}).items()}
    networks, shapes = {OWN: x, **(controls or {})}, dict[str, list[int]]()
    for name, layers in networks.items():
        whose, fits[name] = "" if name == OWN else f" of {name}", []
        for i, layer in enumerate(by_layer(layers)):
            units = by_head(layer)
            fits[name] += [fit(f"Layer {i}{whose}", unit) for unit in units or [layer]]
            shapes[name] = [*shapes.get(name, []), len(units)]
        if len(shapes.get(name, [])) != len(shapes.get(OWN, [None])):
            count = len(shapes.get(name, [])) or "no"
            raise InputError(f"{'x' if name == OWN else name} has {count} layers.")
        if shapes[name] != shapes[OWN] or len(set(map(bool, shapes[name]))) > 1:
            raise InputError("All layers need heads or none, and a control needs those of x.")

    names, every, heads = list(targets), np.arange(len(ys)), shapes[OWN]
    numbered = np.array(getattr(x, "numbers", range(len(heads))) if numbers is None else numbers)
    if numbered.shape != (len(heads),):
        raise InputError(f"numbers needs one for each of the {len(heads)} layers.")
    places = {"layer": numbered}
    if any(heads):
        places = {"layer": numbered.repeat(heads), "head": np.hstack(list(map(np.arange, heads)))}
    tables = partial(tabulate, Fits(fits, list(controls or ()), contains, places))
    scorer = Scorer(design, nested.totals, nested.varies, seed=seed)
    result = tables(names, every, "r2", lambda held: held.errors, design, scorer)
    fold = pd.Series(design.fold).groupby(groups[design.rows]).first()
    if estimator is None and not any(heads):
        for network in networks:
            result.probes[network] = {
                name: _cross_fitted(fits[network], numbered, i, nested.columns[i], fold)
                for i, name in enumerate(names)
            }
    for name, given in (subsets or {}).items():
        pooled, weights = _pooled(design, nested, name, matrix(name, given, len(groups)))
        scorer = Scorer(pooled, weights * nested.totals, weights.sum(0)[None] > 0, seed=seed)
        errors = partial(_weighted, weights)
        result.subsets[name] = tables(names, every, "r2", errors, pooled, scorer)
    if not classes:
        return result

    chosen = every[np.isin(np.resize(names, len(ys)), list(classes))]

    def misses(held: HeldOut) -> np.ndarray:
        rows = np.arange(len(design.rows))
        return np.stack([ys[i][rows, held.largest[:, i]] <= 0 for i in chosen], 1).astype(float)

    ones = np.ones((len(design.rows), len(chosen)))
    scorer = Scorer(design, ones, nested.varies[:, chosen], seed=seed)
    named = [name for name in names if name in classes]
    return replace(result, classified=tables(named, chosen, "accuracy", misses, design, scorer))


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


def _cross_fitted(
    layers: list[HeldOut], numbers: np.ndarray, target: int, own: slice, fold: pd.Series
) -> CrossFitted:
    best = best_layers(layers)[:, target].tolist()
    probes = [layers[at].probes[i].only(own) for i, at in enumerate(best)]
    return CrossFitted(fold, numbers[best].tolist(), probes)
