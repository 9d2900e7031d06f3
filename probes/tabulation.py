"""From each layer's held-out errors to the tables of a sweep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.probes.design import Design
from beliefprobe.probes.linear import CrossFitted
from beliefprobe.probes.nested import HeldOut
from beliefprobe.probes.scores import Scorer
from beliefprobe.stats.bootstrap import columns, with_interval

OWN = "activations"


@dataclass(frozen=True)
class Decoding:
    """Scores are R² with a 95% interval. Each baseline or control b adds the columns b (its R²),
    and gain_b, gain_b_low and gain_b_high (the paired difference)."""

    layers: pd.DataFrame  # a row per target and layer; `tied` if not reliably below the best
    best: pd.DataFrame  # a row per target, with the layer chosen inside each outer fold
    rounds: pd.DataFrame  # a row per target, layer and round, with each control's score
    # By "activations" or a control's name, and by target: the ridge probes of whole layers
    # that are behind `best`.
    probes: dict[str, dict[str, CrossFitted]] = field(default_factory=dict)
    # Of the activations: (1 + sample, target) for `best`, then the same for each layer. Decodings
    # of the same rows under one seed share their resamples, so their differences are paired.
    samples: np.ndarray = field(default_factory=lambda: np.empty(0))
    classified: "Decoding | None" = None  # the same for `classes`, with accuracy in place of r2
    subsets: dict[str, "Decoding"] = field(default_factory=dict)  # the same, scored on some rows


class Fits(NamedTuple):
    """A unit gets a probe of its own: a layer, or a head."""

    by_name: dict[str, list[HeldOut]]  # one for each baseline, and one for each unit of a network
    controls: Sequence[str]  # the networks other than our own
    contains: Mapping[str, Sequence[str]]
    places: dict[str, np.ndarray]  # each unit's layer, and any head


def best_layers(layers: list[HeldOut]) -> np.ndarray:
    """(fold, target)."""
    return np.argmax([held.inner for held in layers], axis=0)


def tabulate(
    fitted: Fits,
    names: list[str],
    targets: np.ndarray,
    score: str,
    loss: Callable[[HeldOut], np.ndarray],
    design: Design,
    scorer: Scorer,
) -> Decoding:
    """`targets` are those that `loss` gives: one for each name, then any that are shuffled."""
    (fits, controls, contains, places), n, by_layer, best = fitted, len(names), {}, {}
    for name, layers in fits.items():
        errors = np.stack([loss(held) for held in layers])  # (layer, row, target)
        chosen = best_layers(layers)[design.fold][:, targets]
        best[name] = scorer.overall(np.take_along_axis(errors, chosen[None], 0)[0])
        by_layer[name] = np.stack([scorer.overall(layer) for layer in errors])
    for name, parts in contains.items():
        scores = np.stack([best[x] for x in (name, *parts)])  # (baseline, 1 + sample, target)
        by_layer[name] = np.take_along_axis(scores, scores[:, :1].argmax(0)[None], 0)
        best[name] = by_layer[name][0]

    def table(scores: dict[str, np.ndarray], layer: Any) -> pd.DataFrame:
        own, shuffled = np.hsplit(scores[OWN], [n])
        place = {key: x[layer] for key, x in places.items()}
        rows = {"target": names, **place} | columns([score, "low", "high"], own)
        for name, other in ({"shuffled": shuffled} | scores).items():
            if name != OWN and other.size:
                gains = [f"gain_{name}{end}" for end in ("", "_low", "_high")]
                rows |= {name: other[0, :n]} | columns(gains, own - other[:, :n])
        return pd.DataFrame(rows)

    leader = np.argmax([held.inner.mean(0) for held in fits[OWN]], axis=0)[targets[:n]]
    top = by_layer[OWN][leader, :, np.arange(n)].T
    tables = [
        table({name: x[layer % len(x)] for name, x in by_layer.items()}, layer).assign(
            tied=with_interval(top - own[:, :n])[1] <= 0
        )
        for layer, own in enumerate(by_layer[OWN])
    ]

    rounds = [pd.NA] if design.rounds is None else design.rounds
    by_round = pd.DataFrame(places).merge(pd.Series(rounds, name="round"), how="cross")
    by_round = by_round.merge(pd.Series(names, name="target"), how="cross")
    for column, name in zip([score, *controls], [OWN, *controls], strict=True):
        by_round[column] = np.ravel([scorer.by_round(loss(held))[:, :n] for held in fits[name]])
    return Decoding(
        pd.concat(tables, ignore_index=True),
        table(best, leader),
        by_round,
        samples=np.concatenate([best[OWN][None], by_layer[OWN]])[..., :n],
    )
