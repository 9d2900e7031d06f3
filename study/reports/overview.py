"""A run in one figure: what the answers weigh, where h appears, and where it is used."""

import pandas as pd

from beliefprobe.study.analyses.kernel.result import Kernels
from beliefprobe.study.analyses.patch.patch import leading_patches
from beliefprobe.study.analyses.probe.result import Probes, headline
from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREEN, HELD_OUT_R2, INK, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.store.run import Run


def overview(run: Run) -> Picture | None:
    """None unless all three were measured."""
    kernels, probes, patches = Kernels.of(run), Probes.of(run), leading_patches(run)
    if not (kernels and kernels.behavioural and probes and patches):
        return None
    if not headline(run, h := patches.target):
        return None
    site, lags = run.task.answer_site, pd.DataFrame(kernels.behavioural.lags, dtype=float)
    decoded = where(probes.tables["layers"], site=site, target=h)
    patched = where(patches.tables["layers"], site=site)
    return Picture(_draw, lags, decoded, patched, h, name="overview") if len(patched) else None


def _draw(lags: pd.DataFrame, decoded: pd.DataFrame, patched: pd.DataFrame, h: str) -> Chart:
    chart = Chart(3.5)
    weighs, holds, uses = chart.grid(1, 3, whole_x=True)
    weighs.band(lags, "lag", label="measured")
    if lags.fitted.notna().any():
        weighs.curve(lags.lag, lags.fitted, "--", color=ORANGE, label="fitted model")
    weighs.no_effect()
    weighs.describe("What the answer weighs", "rounds ago", "logit change from a flip")
    holds.band(decoded, "layer", "r2", label="this model")
    holds.baselines(decoded, "layer", {"untrained": ("black", ":")})
    holds.describe(f"Where {h} can be decoded", "layer", HELD_OUT_R2, ylim=(-0.08, 1.03))
    for patch, label, colour in (
        ("whole", "whole residual", ORANGE),
        ("subspace", f"subspace of {h}", INK),
        ("shuffled", f"fitted to permuted {h}", GREEN),
    ):
        uses.band(where(patched, patch=patch), "layer", "slope", color=colour, label=label)
    uses.describe("Where it is used", "layer", "share of the predicted change")
    for panel in chart.panels:
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    return chart
