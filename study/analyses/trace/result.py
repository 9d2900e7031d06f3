"""The result of `trace`. Each `change` is since stage 0."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.probe.result import Decoded
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record

TRACED = {"h": "h", "p": "p"}  # the targets


class Stage(Decoded):
    site: str
    target: str
    change: Estimate


class Fork(Record):
    site: str
    measure: str
    value: Estimate
    change: Estimate


class Traced(Result):
    folder = "trace"
    stages: list[Stage]
    forks: list[Fork]
