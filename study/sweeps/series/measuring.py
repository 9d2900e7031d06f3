"""One member's probes and patches, with the target and the predictions of another run's fit."""

from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.study.analyses.patch import PatchOptions
from beliefprobe.study.analyses.patch.patch import USED, Patch
from beliefprobe.study.analyses.patch.result import Patches
from beliefprobe.study.analyses.probe.probe import ProbeLayers
from beliefprobe.study.analyses.probe.result import Decoded, appearance
from beliefprobe.study.analysis import Analysis
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.tables import records, where
from beliefprobe.study.ladder.claims import Subject, causally_used, probe_rungs, vouching
from beliefprobe.study.options import AnalysisOptions, Reloading, flag, free
from beliefprobe.study.record.loading import reload
from beliefprobe.study.store.run import Run
from beliefprobe.study.sweeps.series.result import Measured


class MemberOptions(AnalysisOptions, Reloading):
    reference: Any = free(..., None)  # the run whose fit gives the target
    untrained: Any = free(..., None)  # the control of a run of this architecture and these games
    target: str = flag(..., None)
    pairs: int = flag(..., None)


class Measure(Analysis[MemberOptions, Measured]):
    """Its options' `model` is `Held`."""

    needs = ()

    def inputs(self, run: Run, options: MemberOptions) -> dict[str, Any]:
        return {
            "reference": [options.reference.fingerprint, options.reference.fit],
            "untrained": options.untrained.shards.checksum,
            "versions": [Patch.version, ProbeLayers.version],
        }

    def compute(self, run: Run, options: MemberOptions) -> Measured:
        options.model.engine = reload(run, options)
        patches = _patches(view := run.measured_as(options.reference), options)
        options.model.engine = None
        best, layers = _probes(view, options)
        fit, subject = view.fitted, Subject(options.target, run.task.answer_site)
        rungs = probe_rungs(fit, best, None, subject)
        # The fit vouches only for the last member's answers.
        needs = vouching(fit, rungs["beyond_baselines"], patches.agreement)
        used = causally_used(fit, patches.mediation, rungs["decodable"], subject, needs)
        found = {
            "beta": run.fitted.beta,
            "r2": best.r2,
            "untrained": best.baselines["untrained"].score,
            "decodable": rungs["beyond_baselines"].verdict == "pass",
            "appears": appearance(layers),
            "response": patches.text.slope,
            "use": patches.mediation.subspace if patches.mediation else None,
            "used": _used(patches, passes=used.verdict == "pass"),
            "yardstick": patches.yardstick,
            "used_from": patches.used_from,
        }
        return Measured.model_validate(found | {"tables": {"layers": _table(run, layers, patches)}})


def _patches(view: Run, options: MemberOptions) -> Patches:
    """`patch` at the site of the answer. It is not stored as the run's own."""
    asked = PatchOptions(**options.those_of(PatchOptions), sites=[view.task.answer_site])
    return Patch().compute(view, Patch().prepare(view, asked))(None)


def _probes(view: Run, options: MemberOptions) -> tuple[Decoded, pd.DataFrame]:
    site, target = view.task.answer_site, options.target
    device = options.device if str(options.device).startswith(("cpu", "cuda")) else "auto"
    with progress("Probing", 2 * len(view.manifest.layers)) as advance:
        own, untrained = (x.layers(site).counted(advance) for x in (view, options.untrained))
        decoding = view.latents(site).decode(
            own,
            {target: target},
            controls={"untrained": untrained},
            device=device,
            seed=options.seed,
        )
    return Decoded(**records(decoding.best)[0]), decoding.layers


def _used(patches: Patches, *, passes: bool) -> bool | None:
    """True if it `passes` the ladder's rung, and the subspace carries over a tenth of the change.

    False needs the answer to move by less than that both ways, under the patch of every layer and
    under the flip of the text itself. Else it might be used in the last block, or in other layers.
    """
    if passes and patches.mediation and patches.mediation.subspace.low > USED:
        return True
    layers, text = where(patches.tables["layers"], patch="subspace"), patches.text.slope
    ends = [*layers.low, *layers.high, *(text or [np.nan])]
    return False if (np.abs(ends) < USED).all() else None


def _table(run: Run, probes: pd.DataFrame, patches: Patches) -> pd.DataFrame:
    scores = probes[["layer", "r2", "low", "high", "untrained"]].rename(
        columns={"low": "r2_low", "high": "r2_high"}
    )
    own, permuted = (
        where(patches.tables["layers"], patch=x).set_index("layer")
        for x in ("subspace", "shuffled")
    )
    uses = {"use": own.slope, "use_low": own.low, "use_high": own.high, "permuted": permuted.slope}
    return scores.join(pd.DataFrame(uses), on="layer").assign(layers=run.manifest.subject.layers)
