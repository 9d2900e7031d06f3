"""`compare`: the shift from one run to another, in the fit, the kernels and the layers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.fitting import fit_agent
from beliefprobe.fitting.cognitive import changes
from beliefprobe.study.analyses.kernel.kernel import attentional
from beliefprobe.study.analyses.trace.result import TRACED
from beliefprobe.study.analysis import Analysis, Pictures, ensure
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.tables import records, stacked
from beliefprobe.study.store import earlier
from beliefprobe.study.store.naming import by_public_name, run_names, short_names
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.counterfactuals import digest

from . import CompareOptions
from .result import Shift
from .text import describe_shift

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.probes import Decoding

_ENDS = ["value", "low", "high"]


class Compare(Analysis[CompareOptions, Shift]):
    """Both runs are probed for the h of the base's fit, so that a change of R² is one of the layers
    and not of the target. The result is stored in `other`. No model is loaded."""

    tasks = ("buttons",)
    version, place = 2, 20  # The first probed each run for an h of its own.

    def call(self, options: CompareOptions) -> Shift:
        base, other = (
            self.require_suited(Run.open(run).require_complete())
            for run in (options.base, options.other)
        )
        _refuse_other_games(base, other)
        ensure(base, "fit", keep=True)
        result = self.ensure(other, options.but(base=base))
        earlier.ask_for_report(other.path)
        return result

    def inputs(self, run: Run, options: CompareOptions) -> dict[str, Any]:
        runs = [options.base, run]
        made = [[x.fingerprint, x.fitted.floor, x.agent.beta] for x in runs]
        controls = [x.control_checksums() for x in runs]
        return {"runs": made, "controls": controls, "names": run_names(runs)}

    def compute(self, run: Run, options: CompareOptions) -> Shift:
        return _shift(options.base, run, options.device, run.seed(options.seed))

    def read(self, run: Run) -> Shift | None:
        if result := Shift.of(run):
            result.fits = by_public_name(result.fits)
        return result

    def sentences(self, result: Shift) -> Iterator[str]:
        return describe_shift(result)

    def figures(self, result: Shift, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result, run.settings.game)


def _shift(base: Run, other: Run, device: str, seed: int) -> Shift:
    from beliefprobe.experiments.stages import shifted

    runs, game = {"before": base, "after": other}, other.settings.game
    fits = [fit_agent(x.history, game, seed=seed, floor=x.fitted.floor) for x in runs.values()]
    numbers = _comparable_layers(runs)
    latents = {name: replace(x.latents("answer"), belief=base.belief) for name, x in runs.items()}

    def decoded(networks: dict[str, Run]) -> dict[str, "Decoding"]:
        return {
            x: _decode(latents[x], run, numbers[x], device, seed) for x, run in networks.items()
        }

    decodings = decoded(runs)
    controls = {name: found for name, run in runs.items() if (found := run.control("untrained"))}
    untrained = decoded(controls) if len(controls) == len(runs) else {}
    layers = {name: int(one.best.layer.iloc[0]) for name, one in decodings.items()}
    depths = {name: run.manifest.subject.layers for name, run in runs.items()}
    tables = {
        "layers": shifted(decodings, untrained, depths),
        "kernels": _kernels(runs, layers, seed),
    }
    names = short_names(run_names([base, other]))
    values = {
        "beta": other.fit["beta"],
        "target_beta": base.agent.beta,
        "reasoning": any(run.settings.reasoning for run in runs.values()),
        "seed": seed,
        "same_presses": digest(base.history) == digest(other.history),
        "fits": dict(zip(names, map(changes.parameters, fits), strict=True)),
        "change": changes.changes(*fits),
        "success": changes.success_change(base.history, other.history, seed=seed),
        "best_layers": layers,
        "probes": records(tables["layers"].query("layer.isna()")[["run", "target", *_ENDS]]),
        "kernels": records(tables["kernels"]),
    }
    return Shift.model_validate(values | {"tables": tables})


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
        return latents.decode(layers.counted(advance), TRACED, device=device, seed=seed)


def _kernels(runs: dict[str, Run], layers: dict[str, int], seed: int) -> pd.DataFrame:
    """kernel, run, lag, value, low, high."""
    from beliefprobe.experiments import kernels
    from beliefprobe.probes.design import TooFewGamesError

    def encoded(name: str) -> Any:
        try:
            encoder = kernels.encoder(runs[name].task, runs[name].history, seed=seed)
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
