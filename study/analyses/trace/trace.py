"""`trace`: the belief and the forked answer at each stage of a run's reasoning."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.analysis import Addition, Analysis, Pictures
from beliefprobe.study.common.choosing import several_of
from beliefprobe.study.common.progress import Advance, progress
from beliefprobe.study.common.tables import Tables, joined, merged, records, stacked
from beliefprobe.study.record.replies import Replies
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.targets import CHOOSING

from . import TraceOptions
from .examples import examples
from .result import TRACED, Traced
from .text import describe_stages


class FollowTraces(Analysis[TraceOptions, Traced]):
    """Every layer is probed for h and p at each stage. Other stored sites are kept."""

    place, parts_agree, tasks = 10, True, ("buttons",)
    writes_report = True

    def prepare(self, run: Run, options: TraceOptions) -> TraceOptions:
        sites = several_of("site", options.sites, CHOOSING)
        return options.but(sites=[run.traced(site) for site in run.sites(sites)])

    def inputs(self, run: Run, options: TraceOptions) -> dict[str, Any]:
        return {"controls": run.control_checksums()}

    def parts(self, options: TraceOptions) -> list[str]:
        return options.sites

    def compute(self, run: Run, options: TraceOptions) -> Addition[Traced]:
        sites, seed, controls = run.sites(options.sites), run.seed(options.seed), run.controls()
        work = len(sites) * (run.reasoning.stages + 1) * len(run.manifest.layers)
        with progress("Probing the traces", work * (1 + len(controls))) as advance:
            found = {x: _follow(run, x, advance, device=options.device, seed=seed) for x in sites}
        new, about = joined("site", found), {"beta": run.fit["beta"], "controls": controls}

        def join(stored: Traced | None) -> Traced:
            tables = merged(stored.tables, new, ["site"]) if stored else new
            rows = {name: records(tables[name]) for name in ("stages", "forks")}
            return Traced.model_validate(about | rows | {"seed": seed, "tables": tables})

        return join

    def sentences(self, result: Traced) -> Iterator[str]:
        return describe_stages(result)

    def figures(self, result: Traced, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)

    def section(self, result: Traced | None, run: Run) -> dict[str, Any]:
        if not run.settings.reasoning:
            return {}
        return {"replies": Replies(**run.replies), "examples": examples(run, result)}


def _follow(run: Run, site: str, advance: Advance, *, device: str, seed: int) -> Tables:
    from beliefprobe.experiments import stages

    latents, traces = run.latents(site), run.traces(site)
    networks, decodings, beliefs = run.networks(), [], {}
    for stage in range(run.reasoning.stages + 1):
        layers = run.stage(site, stage)
        controls = {name: x.stage(site, stage).counted(advance) for name, x in networks.items()}
        decoding = latents.decode(
            layers.counted(advance), TRACED, controls=controls, device=device, seed=seed
        )
        h = decoding.probes[OWN]["h"].predict(layers, latents.games, latents.rounds)
        beliefs[stage] = latents.beliefs(h)
        decodings.append(decoding)

    forks = np.array([np.stack(rows) for rows in traces.forks])
    stated = traces.choice.where(traces.ending == "stated", "").to_numpy(str)
    choices = stated[:, None] == np.array(list(run.settings.game.letters))
    return {
        "stages": stages.developed(decodings),
        "layers": stacked("stage", {i: one.layers for i, one in enumerate(decodings)}),
        "forks": stages.forked(latents, forks, choices, seed=seed),
        "beliefs": stacked("stage", beliefs),
    }
