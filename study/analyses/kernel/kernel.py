"""`kernel`: the behavioural, encoded and attentional kernels of one run's games."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.probe.probe import best_layer
from beliefprobe.study.analysis import Analysis, Pictures
from beliefprobe.study.common.progress import counted, progress, say
from beliefprobe.study.common.tables import Tables, records, stacked
from beliefprobe.study.record import ControlsOptions
from beliefprobe.study.record.controls import Controls
from beliefprobe.study.store.files import figure_path
from beliefprobe.study.store.naming import short_name
from beliefprobe.study.store.run import Run

from . import KernelOptions
from .result import KERNELS, Behavioural, Encoding, Kernels, Shape
from .text import describe_kernels

if TYPE_CHECKING:
    from beliefprobe.probes import Encoded, Kernel

_SHAPE = ("variance", "earlier", "rank_one", "alignment")


class WeighRounds(Analysis[KernelOptions, Kernels]):
    """The model is loaded only if fewer than `flips` are stored."""

    place = 30

    def call(self, options: KernelOptions) -> Kernels:
        run = Run.open(options.run).require_complete()
        path = options.figure and figure_path(options.figure)
        result = self.ensure(run, options)
        if path:
            from .figures import write_kernels

            write_kernels(path, {short_name(run): result}, [run])
            result.figure = str(path)
        return result

    def prepare(self, run: Run, options: KernelOptions) -> KernelOptions:
        layer = None if options.layer is None else run.layer(options.layer)
        if not run.settings.reasoning:
            asked = options.those_of(ControlsOptions) | {"only": ["flips"], "seed": None}
            Controls().call(ControlsOptions.parse(asked))
        return options.but(layer=best_layer(run, layer))

    def inputs(self, run: Run, options: KernelOptions) -> dict[str, Any]:
        return {"layer": options.layer, "flips": run.part("flips").shards.checksum}

    def compute(self, run: Run, options: KernelOptions) -> Kernels:
        from beliefprobe.experiments import kernels

        layer, seed, effects = best_layer(run, options.layer), run.seed(options.seed), run.flips()
        encoded, tables = _encoded(run, layer, seed)
        behavioural, attended = kernels.behavioural(effects, seed=seed), attentional(run, seed)
        found = zip(
            KERNELS, (behavioural, encoded.kernel if encoded else None, attended), strict=True
        )
        measured = {name: one for name, one in found if one}
        lags = {name: _lags(name, one, run) for name, one in measured.items()}
        if measured:
            cells = {name: one.by_cell() for name, one in measured.items()}
            tables |= {"lags": stacked("kernel", lags), "cells": stacked("kernel", cells)}

        def shape(name: str, meaningful: bool) -> dict[str, Any]:
            """A leak needs something to describe, such as answers that use the evidence."""
            return _leak(measured[name], meaningful) | {"lags": records(lags[name])}

        result = Kernels(
            beta=run.fit["beta"],
            memory=run.fitted.memory,
            layer=layer,
            effects=len(effects),
            seed=seed,
            attention=bool(run.manifest.subject.attention_layers),
            behavioural=None,
            encoded=None,
            attentional=Shape(**shape("attentional", True)) if attended else None,
            tables=tables,
        )
        if behavioural:
            size = _finite(behavioural.size())
            result.behavioural = Behavioural(
                **shape("behavioural", run.fitted.identified), mean=size
            )
        if encoded:
            holds = encoded.code != "nothing"
            shown = {x: _finite(getattr(encoded, x)) for x in (_SHAPE if holds else _SHAPE[:1])}
            figures: dict[str, Any] = dict.fromkeys(_SHAPE) | shown
            result.encoded = Encoding(**shape("encoded", holds) | figures, code=encoded.code)
        return result

    def sentences(self, result: Kernels) -> Iterator[str]:
        return describe_kernels(result)

    def figures(self, result: Kernels, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result, short_name(run))

    def measures(self, result: Kernels, run: Run) -> dict[str, Estimate | None]:
        return {f"leak.{name}": x.leak for name in KERNELS if (x := getattr(result, name))}

    def methods(self, result: Kernels, run: Run) -> Iterator[str]:
        if result.behavioural:
            yield (
                "The weight of each round was measured by flipping single outcomes, in "
                f"{result.effects:,} answers."
            )


def attentional(run: Run, seed: int) -> "Kernel | None":
    from beliefprobe.experiments import kernels

    layers = run.manifest.subject.attention_layers
    paid = (run.attention(run.task.answer_site, layer) for layer in layers)
    return kernels.attentional(paid, run.history, seed=seed) if layers else None


def _encoded(run: Run, layer: int, seed: int) -> "tuple[Encoded | None, Tables]":
    """With intervals at one layer, and without them at all."""
    from beliefprobe.experiments.kernels import encoder, side_by_side
    from beliefprobe.probes.design import TooFewGamesError

    try:
        regressions = encoder(run.task, run.history, seed=seed)
    except TooFewGamesError as error:
        say(str(error))
        return None, {}
    stored = run.layers(run.task.answer_site)
    layers = replace(stored, read=lambda layer: side_by_side(stored[layer], run.history))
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
    """With the `fitted` curve, if the fit predicts one."""
    from beliefprobe.experiments.kernels import behavioural

    table = measured.by_lag()
    if name == "behavioural" and run.fitted.identified:
        flips = run.flips()
        predicted = behavioural(
            flips.assign(effect=run.belief.flip_effects(run.history, flips)), seed=0
        )
        return table.assign(fitted=predicted and predicted.by_lag().value)
    leak = run.fitted.beta if run.fitted.memory != "change-point" else None
    return table.assign(fitted=measured.like(leak.value) if leak else np.nan)


def _leak(measured: "Kernel", meaningful: bool) -> dict[str, Any]:
    from beliefprobe.probes.kernels import MAX_MISFIT

    misfit = measured.misfit() if meaningful else None
    fits = misfit is not None and misfit <= MAX_MISFIT
    return {"leak": _finite(measured.leak()) if fits else None, "misfit": misfit}


def _finite(found: Any) -> Estimate | None:
    return Estimate(*map(float, found)) if found and np.isfinite(found).all() else None
