"""Is a choice's state in the activations? And in the bias state, is h absent or only unused?"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.latents import Latents
from beliefprobe.fitting.switching.players import sure
from beliefprobe.probes import Decoding
from beliefprobe.probes.design import Design
from beliefprobe.stats.bootstrap import columns

MIN_GAMES = 20  # with a scored choice in each state
_SIZES = 4  # bins of the size of h, within a round
_STEADY = 0.01  # A posterior with a smaller SD tells no choices apart.
_TO_BEAT = ("last_and_own", "untrained")


def by_state(
    latents: Latents,
    layers: Iterable[np.ndarray],
    posterior: np.ndarray,
    *,
    seed: int,
    **options: Any,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary, and a row per curve and layer. `posterior` is (row,), for the evidence state.

    The curve `state` decodes the posterior. `bias` and `evidence` score one probe for h on the
    choices of each. The options are those of `probes.decode`.
    """
    h, rows = latents.values["h"], Design.build(latents.games, latents.rounds, seed=seed).rows
    weights, varies = _matched(latents, posterior, rows), posterior[rows].std() > _STEADY
    games = {state: len(set(latents.games[w > 0])) for state, w in weights.items()}
    enough = min(games.values()) >= MIN_GAMES
    # The posterior is computed from h, so the belief alone would predict some of it.
    belief = np.hstack([h, np.sort(h), np.sort(latents.values["p"]), latents.values["policy"]])
    decoding = latents.decode(
        layers,
        {"h": "h"} | ({"state": lambda _: posterior} if varies else {}),
        baselines={"belief": belief},
        subsets=weights if enough else None,
        seed=seed,
        **options,
    )

    parts = {"state": (decoding, "state")} | {x: (own, "h") for x, own in decoding.subsets.items()}
    summary: dict[str, Any] = dict.fromkeys(["state", *weights])
    curves = {}
    for name, (part, target) in parts.items():
        curves[name] = _of(part.layers, target)
        summary[name] = next(iter(_of(part.best, target).to_dict("records")), None)
    summary |= {"games": games, "choices": {x: int((w > 0).sum()) for x, w in weights.items()}}
    summary |= {"misassigned": None, "gap": None, "reading": "too few"}
    if enough:
        power = pd.Series(np.vecdot(h, h)).groupby(latents.rounds).transform(lambda x: x / x.mean())
        misassigned = float(np.average(posterior, weights=weights["bias"] * power.fillna(0)))
        gap = _gap(decoding.subsets)
        reading = _reading(summary["bias"], summary["evidence"], gap, misassigned)
        summary |= {"misassigned": misassigned, "gap": gap, "reading": reading}
    return summary, pd.concat(curves, names=["curve"]).reset_index(0)


def _matched(latents: Latents, posterior: np.ndarray, scored: np.ndarray) -> dict[str, np.ndarray]:
    """By state, a weight for each row, such that both have the same rounds and sizes of h.

    The same error gives a lower R² where h is small, and an agent may well lapse just there.
    """
    size = pd.Series(np.linalg.norm(latents.values["h"], axis=1).round(9))
    cells = [latents.rounds, np.ceil(_SIZES * size.groupby(latents.rounds).rank(pct=True))]
    states = pd.DataFrame(sure(posterior)).mul(np.isin(size.index, scored), axis=0).astype(float)
    counts = states.groupby(cells).transform("sum")
    weights = states.mul(counts.min(axis=1), axis=0) / counts.clip(lower=1)
    return {state: weights[state].to_numpy() for state in states}


def _of(table: pd.DataFrame, target: str) -> pd.DataFrame:
    """The belief is no baseline for h itself."""
    rows = table[table.target == target].drop(columns="target")
    return rows.drop(columns=rows.filter(like="belief").columns) if target == "h" else rows


def _gap(subsets: Mapping[str, Decoding]) -> dict[str, float]:
    samples = (subsets["evidence"].samples - subsets["bias"].samples)[0, :, 0]
    return {name: float(x) for name, x in columns(["value", "low", "high"], samples).items()}


def _reading(
    bias: Mapping[str, float],
    evidence: Mapping[str, float],
    gap: Mapping[str, float],
    misassigned: float,
) -> str:
    """Some of the bias state's choices belong to the other, and bring their share of its R²."""
    scores = {"r2": "low"} | {f"gain_{x}": f"gain_{x}_low" for x in _TO_BEAT if x in bias}
    if not all(evidence[low] > 0 for low in scores.values()):
        return "not decodable"
    if all(bias[low] > misassigned * evidence[score] for score, low in scores.items()):
        return "weaker" if gap["low"] > 0 else "unused"
    return "not found" if gap["low"] > 0 else "undetermined"
