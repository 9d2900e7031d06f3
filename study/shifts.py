"""`compare`: how far one run lies from another of the same games, each difference paired."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.fitting import fit_agent
from beliefprobe.fitting.cognitive import changes
from beliefprobe.stats import flatten
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.folder import Run
from beliefprobe.study.kernels import attentional
from beliefprobe.study.naming import run_names, short_names
from beliefprobe.study.page import own_report
from beliefprobe.study.progress import progress
from beliefprobe.study.tables import Analysis, records, stacked
from beliefprobe.study.tracing import TARGETS
from beliefprobe.tasks.buttons.counterfactuals import digest

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.probes import Decoding

_ENDS = ["value", "low", "high"]


def compare(
    base: str | Path | Run,
    other: str | Path | Run,
    *,
    device: str = "auto",
    seed: int | None = None,
) -> dict[str, Any]:
    """The shift from `base` to `other`: in the fit, the kernels and the layers.

    Both are probed for the h of the base's fit, so that a change of R² is one of the layers and not
    of the target. It is stored in `other`, whose report is rewritten. No model is loaded.
    """
    base, other = (Run.open(run).require_complete() for run in (base, other))
    _refuse_other_games(base, other)
    runs, seed, game = {"before": base, "after": other}, other.seed(seed), other.settings.game
    for run in runs.values():
        fit_if_absent(run)
    from beliefprobe.experiments.stages import shifted

    fits = [fit_agent(x.history, game, seed=seed, floor=x.fit["floor"]) for x in runs.values()]
    numbers = _comparable_layers(runs)
    latents = {name: replace(x.latents("answer"), agent=base.agent) for name, x in runs.items()}
    decodings = {
        name: _decode(latents[name], run, numbers[name], device, seed) for name, run in runs.items()
    }
    controls = {name: found for name, run in runs.items() if (found := run.control("untrained"))}
    untrained = {
        name: _decode(latents[name], control, numbers[name], device, seed)
        for name, control in controls.items()
        if len(controls) == len(runs)
    }
    layers = {name: int(one.best.layer.iloc[0]) for name, one in decodings.items()}
    depths = {name: run.manifest.subject.layers for name, run in runs.items()}
    tables = {
        "layers": shifted(decodings, untrained, depths),
        "kernels": _kernels(runs, layers, seed),
    }
    names = short_names(run_names([base, other]))
    summary = {
        "beta": other.fit["beta"],
        "target_beta": base.agent.beta,
        "reasoning": any(run.settings.reasoning for run in runs.values()),
        "seed": seed,
        "same_presses": digest(base.history) == digest(other.history),
        "fits": dict(zip(names, map(changes.parameters, fits), strict=True)),
        "change": changes.changes(*fits),
        "success": flatten(changes.success_change(base.history, other.history, seed=seed)),
        "best_layers": layers,
        "probes": records(tables["layers"].query("layer.isna()")[["run", "target", *_ENDS]]),
        "kernels": records(tables["kernels"]),
    }
    other.store("compare", Analysis(summary, tables))
    return summary | own_report(other)


def _refuse_other_games(base: Run, other: Run) -> None:
    if base.path.resolve() == other.path.resolve():
        raise InputError("Give two different runs.")
    old, new = base.history, other.history
    facts = ("games", "rounds", "biased", "asked")
    same = base.settings.game == other.settings.game
    same = same and all(np.array_equal(getattr(old, x), getattr(new, x)) for x in facts)
    if not (same and np.array_equal(old.available, new.available)):
        raise InputError(
            f"{base.path} and {other.path} are not of the same games. Play both with the same "
            "--games, --seed, settings and forks, or --replay one with the other."
        )


def _comparable_layers(runs: dict[str, Run]) -> dict[str, list[int]]:
    """The best of one choice of layers would differ from that of another in the very same run."""
    before, after = (run.manifest for run in runs.values())
    if not (before.settings.layers or after.settings.layers):
        return {name: run.manifest.layers for name, run in runs.items()}
    shared = sorted({*before.layers} & {*after.layers})
    if before.subject.layers != after.subject.layers or not shared:
        raise InputError("These runs need layers in common, or else to have stored all of theirs.")
    return dict.fromkeys(runs, shared)


def _decode(
    latents: "Latents", network: Run, numbers: list[int], device: str, seed: int
) -> "Decoding":
    layers = replace(network.layers("answer"), numbers=numbers)
    with progress(f"Probing {network.path.name}", len(layers)) as advance:
        return latents.decode(layers.counted(advance), TARGETS, device=device, seed=seed)


def _kernels(runs: dict[str, Run], layers: dict[str, int], seed: int) -> pd.DataFrame:
    """kernel, run, lag, value, low, high."""
    from beliefprobe.experiments import kernels
    from beliefprobe.probes.design import TooFewGamesError

    def encoded(name: str) -> Any:
        try:
            encoder = kernels.encoder(runs[name].history, runs[name].settings.game, seed=seed)
        except TooFewGamesError:
            return None
        return encoder.measure(runs[name].activations("answer", layers[name])).kernel

    before, after = runs.values()
    weights = changes.lag_weights(before.history, after.history, after.settings.game, seed=seed)
    rows = [(name, lag, *x) for lag, each in enumerate(weights) for name, x in each.items()]
    found = {"behavioural": pd.DataFrame(rows, columns=["run", "lag", *_ENDS])}
    measures = {"encoded": encoded, "attentional": lambda name: attentional(runs[name], seed)}
    for kernel, measure in measures.items():
        if (old := measure("before")) and (new := measure("after")):
            parts = {"before": old.by_lag(), "after": new.by_lag(), "change": new.minus(old)}
            found[kernel] = stacked("run", parts).drop(columns="games")
    return stacked("kernel", found)
