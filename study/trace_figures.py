"""Figures of reasoning: the stages of a trace, and the shift between two runs."""

from beliefprobe.study.figures import GREEN, GREY, INK, ORANGE, Chart
from beliefprobe.study.tables import Analysis, where

_CONTROLS = {"untrained": ("black", "-"), "last_and_own": ("#e69f00", ":")}
_FORKS = {
    "best": (ORANGE, "a most probable button, over chance"),
    "agreement": (GREEN, "the button that it went on to state"),
    "mass": (GREY, "any button"),
}
_KERNELS = {
    "behavioural": ("In the answer", "logits per unit of evidence", 0),
    "encoded": ("In the best layer", "shift of activations, in SDs", 0),
    "attentional": ("From attention", "attention ÷ fair share", 1),
}
_R2, _STAGE = "held-out R², within round", "stage of the thought"


def stages(trace: Analysis) -> Chart:
    """A row for each site."""
    sites = trace.tables["stages"].site.unique()
    chart = Chart(0.7 + 2.6 * len(sites))
    grid = chart.grid(len(sites), 4, whole_x=True)
    for i, site in enumerate(sites):
        *probes, layers, forks = grid[4 * i : 4 * i + 4]
        for panel, target in zip(probes, ("h", "p"), strict=True):
            rows = where(trace.tables["stages"], site=site, target=target)
            panel.band(rows, "stage", "r2", listed=True, label="best layer")
            panel.baselines(rows, "stage", _CONTROLS)
            lowest = min(-0.1, max(-1, rows.low.min() - 0.05))
            panel.describe(f"{target}, before the {site}", _STAGE, ylim=(lowest, 1.03))
        probes[0].describe(y=_R2)
        rows = where(trace.tables["layers"], site=site, target="h")
        image = layers.heatmap(rows.pivot_table("r2", "layer", "stage"), vmin=0, vmax=1)
        chart.colorbar(image, ax=layers)
        layers.describe("R² for h", _STAGE)
        for measure, (colour, label) in _FORKS.items():
            rows = where(trace.tables["forks"], site=site, measure=measure)
            forks.band(rows, "stage", color=colour, label=label)
        forks.describe("A forced answer", _STAGE, "probability")
    chart.shared_legend("lower center", 3)
    return chart


def shift(compared: Analysis) -> Chart:
    """The kernels above, and the probes by depth below."""
    chart, (before, after) = Chart(5.6), compared.summary["fits"]
    *kernels, h, p, change = chart.grid(2, 3, whole_x=True)
    runs = [("before", GREY, before), ("after", INK, after)]
    for panel, (kernel, (title, unit, nothing)) in zip(kernels, _KERNELS.items(), strict=True):
        for run, colour, name in runs:
            rows = where(compared.tables["kernels"], kernel=kernel, run=run)
            panel.band(rows, "lag", color=colour, label=name)
        panel.no_effect(nothing)
        panel.describe(f"{title}: not measured" if rows.empty else title, "rounds ago", unit)
    layers = compared.tables["layers"].dropna(subset="layer")
    for panel, target in ((h, "h"), (p, "p")):
        for run, colour, name in runs:
            rows = where(layers, target=target, run=run)
            panel.band(rows, "depth", marker="", color=colour, label=name)
        panel.describe(f"{target} at the answer token", "relative depth", _R2)
        panel.set(xticks=[0, 0.5, 1], ylim=(min(-0.1, *panel.get_ylim()), 1.03))
    rows = where(layers, target="h", run="change")
    change.band(rows, "layer", color=ORANGE, marker="")
    change.no_effect()
    change.describe("The change for h", "layer", "R²", visible=len(rows) > 0)
    chart.shared_legend("lower center", 2)
    return chart
