"""The figure of the stages of a thought."""

from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREEN, GREY, HELD_OUT_R2, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture

from .result import Traced

_CONTROLS = {"untrained": ("black", "-"), "last_and_own": ("#e69f00", ":")}
_FORKS = {
    "best": (ORANGE, "a most probable button, over chance"),
    "agreement": (GREEN, "the button that it went on to state"),
    "mass": (GREY, "any button"),
}
_STAGE = "stage of the thought"


def pictures(result: Traced) -> dict[str, Picture]:
    return {"stages": Picture(stages, result)}


def stages(trace: Traced) -> Chart:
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
        probes[0].describe(y=HELD_OUT_R2)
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
