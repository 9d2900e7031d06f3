"""The result of `switching`. See docs/switching.md for each key."""

from typing import Any, Literal

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.probe.result import Decoded
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Mean, Record


class Gain(Record):
    """Of one model over another, in held-out nats per response."""

    value: Estimate
    name: str = ""  # of a rival
    reliable: bool = False
    t: float | None = None
    df: int = 0
    p: float | None = None
    positive: int = 0  # over subjects


class Strategy(Record):
    log_likelihood: float
    bic: float
    settled: bool
    parameters: dict[str, Any]


class State(Record):
    share: Estimate
    answer_share: Estimate | None = None
    stay: Estimate | None
    dwell: Estimate | None
    leaning: Estimate | None = None


class States(Record):
    bias: State
    evidence: State
    persistence: Estimate | None


class StateProbes(Record):
    """At one site: the probe for the state, and that for h within each state."""

    state: Decoded | None
    bias: Decoded | None
    evidence: Decoded | None
    games: dict[str, int]
    choices: dict[str, int]
    misassigned: float | None
    gap: Mean | None
    reading: str


class Switcher(Record):
    data: Literal["games", "estimates"]
    responses: int
    missing: int
    runs: int
    models: dict[str, Strategy]
    gains: dict[str, Gain]
    rival: Gain
    preferred: str
    reading: str
    switches: bool
    states: States
    habit: bool = False
    fitted_to: str = "choices"
    skipped: int = 0
    probes: dict[str, StateProbes] | None = None

    @property
    def lasts(self) -> bool:
        """Whether to give the HMM's times. Where it adds nothing, they may be arbitrary."""
        by_bic = self.models["hmm"].bic < self.models["pm"].bic
        return self.switches and (by_bic or self.preferred == "hmm")


class Together(Record):
    """Also has each model's summed log-likelihood, under its name."""

    tested: int
    gains: dict[str, Gain]


class Switchers(Result):
    folder = "switching"
    subjects: dict[str, Switcher]
    seed: int | None
    together: Together | None = None
    not_fitted: dict[str, str] = {}
    controls: list[str] | None = None  # of a run's probes
    table: str | None = None
    report: str | None = None
