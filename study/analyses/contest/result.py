"""The result of `contest`. See docs/contest.md."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record


class Judged(Record):
    """What each latent explains beyond the other, and what both explain, as shares of the whole."""

    winner: str | None
    first: Estimate
    second: Estimate
    together: Estimate


class Used(Judged):
    pairs: int


class Contested(Result):
    folder = "contest"

    latents: list[str]
    winner: str | None  # None if they cannot be told apart, or if `held` and `used` disagree
    site: str
    layer: int
    held: Judged  # in that layer's variance
    used: Used | None  # in the answers' changes under patches of that layer
    unpatched: str | None = None  # why there are no patches
    controlled: bool  # whether an untrained network was compared
