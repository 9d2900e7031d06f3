"""Which heads and MLPs carry the evidence to the answer, and which make primacy and recency?"""

from beliefprobe.study.options import AnalysisOptions, Reloading, flag


class CircuitOptions(AnalysisOptions, Reloading):
    """Find the heads and MLPs that carry the evidence, and the rounds that each one weighs."""

    command = "circuit"
    pairs: int = flag(60, "At most this many pairs of games in each of three steps.")
    lag: int | None = flag(
        None, "Ask up to this many rounds after a flip.  [default: half the longest game]"
    )
    exact: int = flag(20, "Patch this many of the strongest heads exactly, and MLPs.", ge=20)
    flips: int = flag(2, "Outcomes to flip in each game, for the heads' kernels.", ge=1)
    games: int = flag(60, "New games on which β is refitted, or 0 for none.")
