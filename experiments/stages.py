"""How the answer and the decodable belief develop from the start of a thought to its end."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from beliefprobe.experiments.latents import Latents
from beliefprobe.probes import Decoding
from beliefprobe.probes.scores import resampled_means
from beliefprobe.stats.bootstrap import columns

ENDS = ("value", "low", "high")
CHANGES = ("change", "change_low", "change_high")


def forked(latents: Latents, forks: np.ndarray, choices: np.ndarray, *, seed: int) -> pd.DataFrame:
    """measure, stage, its mean, and its change since stage 0. `forks` is (row, stage, button).

    `best` is the probability of a most probable button beyond what a blind guess would give it,
    `agreement` that of the button which the reply went on to state, and `mass` that of any button.
    `choices` is (row, button): one-hot where a button was stated, and 0 elsewhere.
    """
    mass, best = forks.sum(2), latents.values["map"] > 0
    policy, everywhere = forks / mass[..., None], np.ones(len(forks))
    measures = {
        "best": (np.vecdot(policy, best[:, None]) - best.mean(1, keepdims=True), everywhere),
        "agreement": (np.vecdot(policy, choices[:, None]), choices.sum(1)),
        "mass": (mass, everywhere),
    }
    tables = []
    for name, (values, counted) in measures.items():
        rows = counted > 0
        if len(np.unique(latents.games[rows])) > 1:
            means = resampled_means(values[rows], latents.games[rows], seed)
            table = columns(ENDS, means) | columns(CHANGES, means - means[:, :1])
            tables.append(pd.DataFrame({"measure": name, "stage": range(len(means.T)), **table}))
    return pd.concat(tables, ignore_index=True)


def developed(decodings: Sequence[Decoding]) -> pd.DataFrame:
    """Each stage's `best`, and its change since stage 0."""
    tables = [
        one.best.assign(stage=stage, **columns(CHANGES, (one.samples - decodings[0].samples)[0]))
        for stage, one in enumerate(decodings)
    ]
    return pd.concat(tables, ignore_index=True)


def shifted(
    decodings: Mapping[str, Decoding], untrained: Mapping[str, Decoding], depths: Mapping[str, int]
) -> pd.DataFrame:
    """run, target, layer, depth and R² for `before` and `after`, and for their `change`.

    The layer is empty for each run's best. Runs with other layers have a change only there.
    With the same for untrained networks, `beyond` is the best layers' change less theirs.
    """
    samples = {name: one.samples for name, one in decodings.items()}
    places = {
        name: [(np.nan, np.nan), *((i, (i + 1) / depths[name]) for i in one.layers.layer.unique())]
        for name, one in decodings.items()
    }
    shared = None if places["before"][1:] == places["after"][1:] else 1
    samples["change"] = samples["after"][:shared] - samples["before"][:shared]
    if untrained:
        theirs = untrained["after"].samples[:1] - untrained["before"].samples[:1]
        samples["beyond"] = samples["change"][:1] - theirs
    targets, tables = decodings["before"].best.target, []
    for name, by_layer in samples.items():
        own = places.get(name, places["after"])
        for (layer, depth), scores in zip(own, by_layer, strict=False):
            row = {"run": name, "target": targets, **columns(ENDS, scores)}
            tables.append(pd.DataFrame(row | {"layer": layer, "depth": depth}))
    return pd.concat(tables, ignore_index=True)
