"""The result of `lens`. See docs/views.md."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record

SETTLED = 0.9  # the correlation with the final answer


class Layer(Record):
    network: str
    layer: int
    r_answer: Estimate
    r_ideal: Estimate


class Lensed(Result):
    folder = "lens"

    site: str
    layers: list[Layer]
    settles: int | None  # the layer from which on the correlation is clearly above SETTLED
    last_layer: int  # the model's, in which the lens is the answer itself
    uncontrolled: str | None = None  # why there is no untrained network
