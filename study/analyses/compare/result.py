"""The result of `compare`. A row's `run` is before, after, their change, or beyond the controls."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record
from beliefprobe.study.store.fitted import Change, Parameters


class Success(Record):
    before: Estimate | None
    after: Estimate | None
    change: Estimate | None


class Compared(Record):
    run: str
    value: Estimate
    target: str = ""  # of a probe
    kernel: str = ""
    lag: int = 0


class Shift(Result):
    folder = "compare"
    target_beta: float | None = None  # of the one h for which both runs were probed
    reasoning: bool = False
    same_presses: bool
    fits: dict[str, Parameters]
    change: Change
    success: Success
    best_layers: dict[str, int]
    probes: list[Compared]
    kernels: list[Compared]
