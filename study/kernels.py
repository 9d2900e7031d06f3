"""`kernel`: the behavioural, encoded and attentional kernels of one run's games."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.stats import Estimate, flatten
from beliefprobe.study import defaults
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.control import controls
from beliefprobe.study.folder import Run
from beliefprobe.study.naming import short_names
from beliefprobe.study.probing import best_layer
from beliefprobe.study.progress import counted, progress, say
from beliefprobe.study.storage import figure_path
from beliefprobe.study.tables import Analysis, Tables, records, stacked

if TYPE_CHECKING:
    from beliefprobe.probes import Encoded, Kernel

KERNELS = ("behavioural", "encoded", "attentional")
_SHAPE = ("variance", "earlier", "rank_one", "alignment")


def kernel(
    run: str | Path | Run,
    *,
    layer: int | None = None,
    flips: int = defaults.FLIPS,
    figure: str | Path | None = None,
    seed: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The weight of each earlier round in the answer, in one layer, and from attention.

    `layer` defaults to the best for h. The model is loaded only if fewer than `flips` are
    stored; the options for that are those of `controls`.
    `figure` is an .svg, .pdf or .png file to write.
    """
    run, path = Run.open(run).require_complete(), figure and figure_path(figure)
    seed, layer = run.seed(seed), layer if layer is None else run.layer(layer)
    fit_if_absent(run)
    if not run.settings.reasoning:
        controls(run, only=["flips"], flips=flips, **options)
    from beliefprobe.experiments import kernels

    layer = best_layer(run, layer)
    effects, (encoded, by_layer) = run.flips(), _encoded(run, layer, seed)
    found = {
        "behavioural": kernels.behavioural(effects, seed=seed),
        "encoded": encoded and encoded.kernel,
        "attentional": attentional(run, seed),
    }
    measured = {name: one for name, one in found.items() if one}
    lags = {name: _lags(name, one, run) for name, one in measured.items()}
    summary = {"beta": run.fit["beta"], "layer": layer, "effects": len(effects), "seed": seed}
    summary["attention"] = bool(run.manifest.subject.attention_layers)
    # A leak needs something to describe: answers that use the evidence, or a layer that holds it.
    shaped = {
        "behavioural": run.fit["identified"],
        "encoded": encoded and encoded.code != "nothing",
    }
    summary |= dict.fromkeys(KERNELS) | {
        name: _shape(one, shaped.get(name, True)) | {"lags": records(lags[name])}
        for name, one in measured.items()
    }
    if behavioural := found["behavioural"]:
        summary["behavioural"] |= _intervals({"mean": behavioural.size()})
    if encoded:
        shown = _SHAPE if shaped["encoded"] else _SHAPE[:1]
        figures = dict.fromkeys(_SHAPE) | {name: getattr(encoded, name) for name in shown}
        summary["encoded"] |= {"code": encoded.code, **_intervals(figures)}

    tables: Tables = by_layer
    if measured:
        cells = {name: one.by_cell() for name, one in measured.items()}
        tables |= {"lags": stacked("kernel", lags), "cells": stacked("kernel", cells)}
    run.store("kernel", analysis := Analysis(summary, tables))
    if path:
        from beliefprobe.study.run_page import write_kernels

        [name] = short_names([run.settings.model])
        return summary | write_kernels(path, {name: analysis}, [run])
    return summary


def attentional(run: Run, seed: int) -> "Kernel | None":
    from beliefprobe.experiments import kernels

    layers = run.manifest.subject.attention_layers
    paid = (run.attention("answer", layer) for layer in layers)
    return kernels.attentional(paid, run.history, seed=seed) if layers else None


def _encoded(run: Run, layer: int, seed: int) -> "tuple[Encoded | None, Tables]":
    """With intervals at one layer, and without them at all."""
    from beliefprobe.experiments.kernels import encoder
    from beliefprobe.probes.design import TooFewGamesError

    try:
        regressions = encoder(run.history, run.settings.game, seed=seed)
    except TooFewGamesError as error:
        say(str(error))
        return None, {}
    layers = run.layers("answer")
    with progress("Encoding", len(layers)) as advance:
        every = {
            i: regressions.measure(layers[i], intervals=False)
            for i in counted(layers.numbers, advance)
        }
    shapes = [
        {"layer": i} | {name: getattr(x, name).value for name in _SHAPE} for i, x in every.items()
    ]
    gains = {i: x.kernel.by_lag()[["lag", "value"]] for i, x in every.items()}
    tables = {"layers": pd.DataFrame(shapes), "gains": stacked("layer", gains)}
    return regressions.measure(layers[layer]), tables


def _lags(name: str, measured: "Kernel", run: Run) -> pd.DataFrame:
    """With the `fitted` curve, if β is identified."""
    from beliefprobe.experiments.kernels import predicted_effects

    table = measured.by_lag()
    if not run.fit["identified"]:
        return table.assign(fitted=np.nan)
    if name == "behavioural":
        return table.assign(fitted=predicted_effects(run.agent, run.settings.game, table.lag))
    return table.assign(fitted=measured.like(run.agent.beta))


def _shape(measured: "Kernel", meaningful: bool) -> dict[str, Any]:
    from beliefprobe.probes.kernels import MAX_MISFIT

    misfit = measured.misfit() if meaningful else None
    fits = misfit is not None and misfit <= MAX_MISFIT
    return _intervals({"leak": measured.leak() if fits else None}) | {"misfit": misfit}


def _intervals(estimates: Mapping[str, Any]) -> dict[str, Any]:
    known = {name: x for name, x in estimates.items() if x and np.isfinite(x).all()}
    return flatten(
        dict.fromkeys(estimates) | {name: Estimate(*map(float, x)) for name, x in known.items()}
    )
