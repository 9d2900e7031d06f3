"""The result of `kernel`. See docs/kernels.md."""

from typing import Any

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record

KERNELS = ("behavioural", "encoded", "attentional")


class Shape(Record):
    leak: Estimate | None  # if one describes the kernel
    misfit: float | None
    lags: list[dict[str, Any]]  # as in the table `lags`


class Behavioural(Shape):
    mean: Estimate | None


class Encoding(Shape):
    code: str
    variance: Estimate | None
    earlier: Estimate | None
    rank_one: Estimate | None
    alignment: Estimate | None


class Kernels(Result):
    folder = "kernel"
    beta: float | None
    memory: str | None = "evidence"
    layer: int
    effects: int
    seed: int
    attention: bool | None = None  # whether the run recorded it
    behavioural: Behavioural | None
    encoded: Encoding | None
    attentional: Shape | None
    figure: str | None = None
