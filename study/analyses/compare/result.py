"""The result of `compare`. A row's `run` is before, after, their change, or beyond the controls."""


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
