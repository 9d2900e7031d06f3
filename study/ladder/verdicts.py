"""A claim's verdict: from intervals and thresholds, and from the claims that it rests on."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from beliefprobe.stats import Estimate, flatten

# From the worst. A rung is not applicable if it cannot be asked of this agent.
Verdict = Literal["fail", "not_run", "underpowered", "not_applicable", "pass"]
_MOST_GAMES = 100_000


@dataclass(frozen=True)
class Claim:
    verdict: Verdict
    finding: str
    estimate: Estimate | None = None  # of the quantity that comes closest to failing
    threshold: float | None = None
    games_needed: int | None = None  # if underpowered, and a feasible number would settle it

    @property
    def sentence(self) -> str:
        if self.verdict != "underpowered":
            return self.finding
        if self.games_needed is None:
            return f"{self.finding} Even {_MOST_GAMES:,} games might not settle it."
        return (
            f"{self.finding} If this value held, about {self.games_needed:,} games would settle it."
        )

    def summary(self) -> dict[str, Any]:
        value, interval = flatten({"value": self.estimate}).values()
        return {
            "verdict": self.verdict,
            "value": value,
            "interval": interval,
            "threshold": self.threshold,
            "games_needed": self.games_needed,
            "sentence": self.sentence,
        }


def judge(games: int, *tests: tuple[Estimate, float]) -> Claim:
    """Every estimate's whole interval must lie above its threshold. The finding is left empty."""

    def one(estimate: Estimate, threshold: float) -> Claim:
        if estimate.low > threshold or estimate.high <= threshold:
            return Claim("pass" if estimate.low > threshold else "fail", "", estimate, threshold)
        reach = estimate.value - (estimate.low if estimate.value > threshold else estimate.high)
        needed = games_needed(games, reach / ((estimate.value - threshold) or 1e-12))
        return Claim("underpowered", "", estimate, threshold, needed)

    return worst(*(one(*test) for test in sorted(tests, key=lambda x: x[0].low - x[1])))


def judge_below(games: int, estimate: Estimate, threshold: float) -> Claim:
    """The estimate's whole interval must lie below the threshold."""
    mirrored = Estimate(-estimate.value, -estimate.high, -estimate.low)
    return replace(judge(games, (mirrored, -threshold)), estimate=estimate, threshold=threshold)


def games_needed(games: int, too_wide: float) -> int | None:
    """For an interval that is so many times too wide, and that shrinks as 1/√games."""
    needed = games * too_wide**2
    return math.ceil(needed / 50) * 50 if needed <= _MOST_GAMES else None


def worst(*claims: Claim) -> Claim:
    return min(claims, key=_rank)


def best(*claims: Claim) -> Claim:
    return max(claims, key=_rank)


def _rank(claim: Claim) -> tuple[int, float]:
    return get_args(Verdict).index(claim.verdict), -(claim.games_needed or math.inf)


def resting_on(claim: Claim, needs: dict[str, Claim]) -> Claim:
    """No better than the claims that it needs. If one of them decides, the finding says so."""
    lowest = worst(claim, *needs.values())
    if lowest is claim:
        return claim
    need = next(name for name, below in needs.items() if below is lowest)
    note = f" This rung also needs {need}."
    return replace(claim, verdict=lowest.verdict, finding=note, games_needed=lowest.games_needed)
