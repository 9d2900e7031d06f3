"""The figure of a contest."""

from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREY, INK, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture

from .result import Contested


def pictures(result: Contested) -> dict[str, Picture]:
    return {"contest": Picture(layers, result)}


def layers(result: Contested) -> Chart:
    chart, table = Chart(3), result.tables["layers"]
    together, apart = chart.grid(1, 2, whole_x=True)
    together.band(where(table, part="together"), "layer", color=GREY, series="together")
    for name, colour in zip(result.latents, (INK, ORANGE), strict=True):
        apart.band(where(table, part=name), "layer", color=colour, label=f"only {name}")
    for panel, title in ((together, "Both together"), (apart, "Each beyond the other")):
        panel.no_effect()
        panel.describe(title, "layer", "share of the layer's variance")
    apart.legend()
    return chart
