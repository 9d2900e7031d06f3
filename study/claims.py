"""The claim ladder: what a run supports, each rung with a verdict and one plain sentence."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from beliefprobe.fitting.resampling import Estimate, mean
from beliefprobe.study.fit_sentences import describe_memory
from beliefprobe.study.folder import Run
from beliefprobe.study.sentences import compare, number, percent

Verdict = Literal["pass", "fail", "underpowered", "not_run"]
MIN_MASS = 0.5  # of the next token's probability, on the buttons
MIN_R2 = 0.02  # over shuffled games


@dataclass(frozen=True)
class Claim:
    verdict: Verdict
    sentence: str


def ladder(run: Run, seed: int | None = None) -> dict[str, Claim]:
    evidence = _uses_evidence(run.fit)
    identified = evidence.verdict
    if identified == "pass" and not run.fit["identified"]:  # Its sentence gives the cause.
        identified = "fail"
    return {
        "answers_validly": _answers_validly(run, run.seed(seed)),
        "uses_evidence": evidence,
        "beta_identified": Claim(identified, describe_memory(run.fit)),
        "decodable": _decodable(run),
        "beyond_baselines": Claim(
            "not_run", "The probes have not been compared with those of an untrained network."
        ),
        "order_sensitive": Claim("not_run", "Reordered games have not been compared."),
        "causally_used": Claim(
            "not_run", "Nothing was patched, so nothing here shows that a decoded state is used."
        ),
    }


def judge(estimate: Estimate, threshold: float) -> Verdict:
    if estimate.low > threshold:
        return "pass"
    return "fail" if estimate.high <= threshold else "underpowered"


def games_needed(estimate: Estimate, threshold: float, games: int) -> str:
    """For the interval to clear the threshold, if it shrinks as 1/√games about the same value."""
    if judge(estimate, threshold) != "underpowered":
        return ""
    reach = estimate.value - (estimate.low if estimate.value > threshold else estimate.high)
    needed = games * (reach / ((estimate.value - threshold) or 1e-12)) ** 2
    if needed > 100_000:
        return " Even 100,000 games might not settle it."
    return f" If this value held, about {math.ceil(needed / 50) * 50:,} games would settle it."


def _answers_validly(run: Run, seed: int) -> Claim:
    rng, masses = np.random.default_rng(seed), []
    for site in ("decision", "answer"):
        by_game = run.readouts(site).groupby("game").mass
        masses.append(mean(by_game.sum().to_numpy(), by_game.size().to_numpy(), rng))
    press, answer = filter(None, masses)
    weaker = min(press, answer, key=lambda mass: mass.low)
    return Claim(
        judge(weaker, MIN_MASS),
        f"Given the opening words of its reply, the model puts {percent(*press)} of its "
        f"probability on the buttons when it presses, and {percent(*answer)} when it answers."
        + games_needed(weaker, MIN_MASS, run.settings.games),
    )


def _uses_evidence(fit: dict[str, Any]) -> Claim:
    gain = Estimate(fit["evidence_gain"], *fit["evidence_gain_interval"])
    verdict = judge(gain, fit["floor"])
    finding = {
        "pass": "The model's answers depend on the evidence",
        "fail": "The model's answers make no real use of the evidence",
        "underpowered": "These games do not show that the answers use the evidence",
    }[verdict]
    return Claim(
        verdict,
        f"{finding}: the gain from knowing the outcomes is "
        f"{number(*gain, digits=4)} nats per held-out answer, where more than "
        f"{fit['floor']:g} is required." + games_needed(gain, fit["floor"], fit["games"]),
    )


def _decodable(run: Run) -> Claim:
    """Judged on one target and site, fixed in advance, so that nothing is picked after the fact."""
    probes = run.analysis("probe")
    rows = probes.summary["best"] if probes else []
    best = next((row for row in rows if (row["site"], row["target"]) == ("answer", "h")), None)
    if best is None:
        return Claim("not_run", "h has not been probed at the answer token.")
    r2 = Estimate(best["r2"], best["low"], best["high"])
    gain = Estimate(*(best[f"gain_shuffled{end}"] for end in ("", "_low", "_high")))
    weaker = min(r2, gain, key=lambda estimate: estimate.low)
    state = "The fitted memory h" if run.fit["identified"] else "The ideal memory h (β = 0)"
    verdict = judge(weaker, MIN_R2)
    finding = {"pass": "is", "fail": "is not", "underpowered": "may or may not be"}[verdict]
    return Claim(
        verdict,
        f"{state} {finding} decodable at the answer token: R² is {number(*r2)} at the best "
        f"layer, {compare(best, 'shuffled')} and {compare(best, 'last_observation')}."
        + games_needed(weaker, MIN_R2, run.settings.games),
    )
