"""The result of `geometry`. See docs/views.md."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record


class Layer(Record):
    network: str
    layer: int
    variance: float  # the share that the first components hold
    r2_components: Estimate  # for the latent, from those components
    r2: Estimate  # and from the whole layer


class Shaped(Result):
    folder = "geometry"

    site: str
    target: str
    components: int
    layers: list[Layer]
