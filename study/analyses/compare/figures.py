"""The figures of the shift between two runs."""

from beliefprobe.study.common.tables import where
from beliefprobe.study.pages.figures import GREY, HELD_OUT_R2, INK, ORANGE, Chart
from beliefprobe.study.pages.gallery import Picture
from beliefprobe.study.space import space_picture
from beliefprobe.tasks import Game

from .result import Shift

_KERNELS = {
    "behavioural": ("In the answer", "logits per unit of evidence", 0),
    "encoded": ("In the best layer", "shift of activations, in SDs", 0),
    "attentional": ("From attention", "attention ÷ fair share", 1),
}


def pictures(result: Shift, game: Game) -> dict[str, Picture]:
    shifted = Picture(shift, result, name="trace-shift")
    return {"shift": shifted, "shift_space": space_picture(result.fits, game)}


def shift(compared: Shift) -> Chart:
    """The kernels above, and the probes by depth below."""
    chart, (before, after) = Chart(5.6), compared.fits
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
        panel.describe(f"{target} at the answer token", "relative depth", HELD_OUT_R2)
        panel.set(xticks=[0, 0.5, 1], ylim=(min(-0.1, *panel.get_ylim()), 1.03))
    rows = where(layers, target="h", run="change")
    change.band(rows, "layer", color=ORANGE, marker="")
    change.no_effect()
    change.describe("The change for h", "layer", "R²", visible=len(rows) > 0)
    chart.shared_legend("lower center", 2)
    return chart
