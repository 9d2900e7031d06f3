"""The results of `fit` and `recover`."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record
from beliefprobe.study.store.fitted import Fitted, Performance


class Unfitted(Performance):
    reason: str


class Fits(Result):
    folder = "fit"
    agents: dict[str, Fitted]
    seed: int | None
    not_fitted: dict[str, Unfitted] = {}
    report: str | None = None


class Coverage(Record):
    trials: int
    coverage: float
    median_error: float


class Trial(Record):
    """One simulated experiment. The planted value of each parameter is NAME_true."""

    identified: bool
    beta: Estimate | None
    kappa_s: Estimate | None
    kappa_f: Estimate | None
    log_theta: Estimate | None


class Recovery(Result):
    games: int
    repeats: int
    forks: bool
    identified: int
    parameters: dict[str, Coverage]
    models: dict[str, dict[str, int]]  # by the planted model, how often each was preferred
    trials: list[Trial]
    report: str | None = None
