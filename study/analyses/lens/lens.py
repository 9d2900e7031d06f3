"""`lens`: each stored layer at the site of the answer, through the final norm and the head."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.analysis import Analysis, Pictures, Update
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.common.record import exact
from beliefprobe.study.common.tables import records, stacked
from beliefprobe.study.record.controls import AnotherTwinError, untrained_engine
from beliefprobe.study.record.loading import Held, reload
from beliefprobe.study.store.run import Run

from . import LensOptions
from .result import SETTLED, Lensed
from .text import describe_lens

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine


class LogitLens(Analysis[LensOptions, Lensed]):
    """It needs the model, and records the untrained control if the run lacks it."""

    needs, place = (), 44
    writes_report = True

    def ensure(self, run: Run, options: LensOptions, *, keep: bool = False) -> Lensed:
        """A result that lacks its control is tried again: this machine may be able to make it."""
        stored = (update := Update(self, run, options, keep)).current()
        return (
            stored
            if stored and not stored.uncontrolled
            else update.store(self.compute(run, update.options))
        )

    def prepare(self, run: Run, options: LensOptions) -> LensOptions:
        run.require_direct()
        return options

    def compute(self, run: Run, options: LensOptions) -> Lensed:
        from beliefprobe.experiments.lens import Lens

        site, tokens = run.task.answer_site, run.manifest.subject.answer_tokens
        lens = Lens(run.task, run.history, tokens, seed=run.seed(options.seed))

        def table(engine: "Engine", network: Run) -> pd.DataFrame:
            layers = network.layers(site)
            with progress("Lens", len(layers)) as advance:
                rows = [lens.scores(lens.logits(engine, x)) for x in counted(layers, advance)]
            return pd.DataFrame({"layer": layers.numbers}).join(pd.DataFrame(rows))

        held = options.model if isinstance(options.model, Held) else Held(options.model)
        held.engine = reload(run, options)
        tables, uncontrolled = {OWN: table(held.engine, run)}, None
        try:
            twin = untrained_engine(run, options.but(model=held))
            tables["untrained"] = table(twin, run.part("untrained"))
        except (AnotherTwinError, MemoryError) as reason:
            uncontrolled = str(reason)
        settled = tables[OWN].layer[tables[OWN].r_answer_low[::-1].cummin()[::-1] > SETTLED]
        both = stacked("network", tables)
        return Lensed.model_validate(
            {"site": site, "settles": min(settled, default=None), "uncontrolled": uncontrolled}
            | {"last_layer": run.manifest.subject.layers - 1}
            | {"layers": records(both), "tables": {"layers": both}}
        )

    def sentences(self, result: Lensed) -> Iterator[str]:
        return describe_lens(result)

    def figures(self, result: Lensed, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)

    def measures(self, result: Lensed, run: Run) -> dict[str, Estimate | None]:
        return {"settles": None if result.settles is None else exact(result.settles)}
