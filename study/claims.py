"""The claim ladder: what a run supports, each rung with its figure, verdict and plain sentence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from beliefprobe.fitting.resampling import Estimate, flatten, mean
from beliefprobe.study.causal_sentences import describe_mediation
from beliefprobe.study.fit_sentences import describe_memory
from beliefprobe.study.folder import Run
from beliefprobe.study.probing import headline
from beliefprobe.study.sentences import BASELINES, compare, number, percent, ranges

Verdict = Literal["fail", "not_run", "underpowered", "pass"]  # from the worst
Row = Mapping[str, Any]
MIN_MASS = 0.5  # of the next token's probability, on the buttons
MIN_R2 = 0.02  # and its gain over each baseline
# Two untrained networks differ by the luck of their weights, which no interval over games covers.
MIN_GAIN_OVER_UNTRAINED = 0.1
MIN_SLOPE = 0.1  # of the decoded difference between twins on the predicted one
MIN_CONTRAST = 0.01  # that predicted difference's mean square, over the variance of h
MIN_LEAD = 0.02  # of a subspace patch's slope over a random one's: float32 makes any trace reliable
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


def ladder(run: Run, seed: int | None = None) -> dict[str, Claim]:
    probes, patches, best = run.analysis("probe"), run.analysis("patch"), headline(run)
    masses = [run.readouts(site).groupby("game").mass for site in ("decision", "answer")]
    tallies = [(by_game.sum().to_numpy(), by_game.size().to_numpy()) for by_game in masses]
    reasons = run.replies if run.settings.reasoning else None
    rungs = {
        "answers_validly": answers_validly(*tallies, seed=run.seed(seed), reasons=reasons),
        **behaviour_rungs(run.fit),
        **probe_rungs(run.fit, best, probes.summary.get("twins") if probes else None),
    }
    if (layers := run.settings.layers) and best:
        note = f" That is the best of the stored layers, {ranges(layers)}."
        rungs["decodable"] = replace(rungs["decodable"], finding=rungs["decodable"].finding + note)
    if reasons:
        why = "This rung compares probabilities, and choices after a sampled thought have none."
        return rungs | dict.fromkeys(["order_sensitive", "causally_used"], Claim("not_run", why))
    mediation = patches.summary["mediation"] if patches else None
    return rungs | {"causally_used": causally_used(run.fit, mediation, rungs["decodable"])}


def judge(games: int, *tests: tuple[Estimate, float]) -> Claim:
    """Every estimate's whole interval must lie above its threshold. The finding is left empty."""

    def one(estimate: Estimate, threshold: float) -> Claim:
        if estimate.low > threshold or estimate.high <= threshold:
            return Claim("pass" if estimate.low > threshold else "fail", "", estimate, threshold)
        # The interval is taken to shrink as 1/√games about the same value.
        reach = estimate.value - (estimate.low if estimate.value > threshold else estimate.high)
        needed = games * (reach / ((estimate.value - threshold) or 1e-12)) ** 2
        feasible = math.ceil(needed / 50) * 50 if needed <= _MOST_GAMES else None
        return Claim("underpowered", "", estimate, threshold, feasible)

    return _worst(*(one(*test) for test in sorted(tests, key=lambda x: x[0].low - x[1])))


def _worst(*claims: Claim) -> Claim:
    order = get_args(Verdict)
    return min(claims, key=lambda x: (order.index(x.verdict), -(x.games_needed or math.inf)))


def answers_validly(
    *sites: tuple[np.ndarray, np.ndarray], seed: int, reasons: Row | None = None
) -> Claim:
    """From each game's total mass and number of readouts: for presses, and for answers."""
    rng = np.random.default_rng(seed)
    press, answer = filter(None, (mean(*site, rng) for site in sites))
    claim = judge(len(sites[0][0]), (press, MIN_MASS), (answer, MIN_MASS))
    if reasons:
        return replace(
            claim,
            finding=f"The model names a button in {percent(*press)} of its presses and "
            f"{percent(*answer)} of its answers. It did so by itself in {reasons['stated']:,} "
            f"replies; {reasons['forced']:,} ran out of budget, and count by the probability of "
            "the buttons when the reply is begun for it.",
        )
    caveat = " So the other claims are about how it ranks the buttons, not about its replies."
    return replace(
        claim,
        finding=f"Given the opening words of its reply, the model puts {percent(*press)} of its "
        f"probability on the buttons when it presses, and {percent(*answer)} when it answers."
        + caveat
        * (claim.verdict == "fail"),
    )


def behaviour_rungs(fit: dict[str, Any]) -> dict[str, Claim]:
    gain = Estimate(fit["evidence_gain"], *fit["evidence_gain_interval"])
    evidence = judge(fit["games"], (gain, fit["floor"]))
    opening = {
        "pass": "The model's answers depend on the evidence",
        "fail": "The model's answers make no real use of the evidence",
        "underpowered": "These games do not show that the answers use the evidence",
    }[evidence.verdict]
    identified = replace(evidence, finding=describe_memory(fit))
    if fit["identified"]:
        identified = Claim("pass", identified.finding, Estimate(fit["beta"], *fit["beta_interval"]))
    elif evidence.verdict == "pass":  # Its sentence gives the cause.
        identified = Claim("fail", identified.finding)
    finding = (
        f"{opening}: the gain from knowing the outcomes is {number(*gain, digits=4)} nats per "
        f"held-out answer, where more than {fit['floor']:g} is required."
    )
    return {"uses_evidence": replace(evidence, finding=finding), "beta_identified": identified}


def probe_rungs(fit: dict[str, Any], best: Row | None, twins: Row | None) -> dict[str, Claim]:
    """From the probe for h at the answer token. None passes unless the one below it does."""
    if best is None:
        unprobed = Claim("not_run", "h has not been probed at the answer token.")
        return dict.fromkeys(["decodable", "beyond_baselines", "order_sensitive"], unprobed)
    decodable = _decodable(fit, best)
    beyond = _beyond_baselines(fit, best, decodable)
    order = _order_sensitive(fit, twins, beyond)
    return {"decodable": decodable, "beyond_baselines": beyond, "order_sensitive": order}


def _resting_on(claim: Claim, below: Claim, need: str) -> Claim:
    """No better than the rung below. If that decides, the finding is a last sentence to say so."""
    if (worst := _worst(claim, below)) is claim:
        return claim
    note = f" This rung also needs {need}."
    return replace(claim, verdict=worst.verdict, finding=note, games_needed=worst.games_needed)


def _gain(best: Row, baseline: str) -> Estimate:
    return Estimate(*(best[f"gain_{baseline}{end}"] for end in ("", "_low", "_high")))


def _decodable(fit: Row, best: Row) -> Claim:
    r2 = Estimate(best["r2"], best["low"], best["high"])
    claim = judge(fit["games"], (r2, MIN_R2), (_gain(best, "shuffled"), MIN_R2))
    state = "The fitted memory h" if fit["identified"] else "The ideal memory h (β = 0)"
    verb = {"pass": "is", "fail": "is not", "underpowered": "may or may not be"}[claim.verdict]
    return replace(
        claim,
        finding=f"{state} {verb} decodable at the answer token: R² is {number(*r2)} at the best "
        f"layer, {compare(best, 'shuffled')}.",
    )


def _beyond_baselines(fit: Row, best: Row, decodable: Claim) -> Claim:
    if best.get("untrained") is None:
        return Claim("not_run", "The probe has not been compared with an untrained network's.")
    floors = {name: MIN_R2 for name in BASELINES if name != "irrelevant"}
    floors["untrained"] = MIN_GAIN_OVER_UNTRAINED
    gains = {name: _gain(best, name) for name in floors}
    claim = judge(fit["games"], *((gains[name], floors[name]) for name in floors))
    closest = next(name for name, gain in gains.items() if gain is claim.estimate)
    verb = "does not beat" if claim.verdict == "fail" else "is not shown to beat"
    claim = _resting_on(claim, decodable, "h to be decodable")
    return replace(
        claim,
        finding=f"The probe {'beats' if claim.verdict == 'pass' else verb} every baseline: its "
        f"gain in R² over {BASELINES[closest]} ({number(best[closest])}), the hardest test, is "
        f"{number(*gains[closest])}, where more than {floors[closest]:g} is required."
        + claim.finding,
    )


def _order_sensitive(fit: dict[str, Any], twins: Row | None, beyond: Claim) -> Claim:
    if twins is None:
        return Claim("not_run", "Too few reordered games have been compared, or none.")
    if not fit["identified"]:
        return _unidentified(fit, "no effect of order is predicted for the probe to follow")
    if twins["contrast"] < MIN_CONTRAST:
        return Claim(
            "fail",
            f"At this β, reordering the evidence hardly moves h: by {twins['contrast']:.1%} of its "
            f"variance, where {MIN_CONTRAST:.0%} is required.",
        )
    slope = Estimate(twins["slope"], twins["low"], twins["high"])
    claim = judge(fit["games"], (slope, MIN_SLOPE))
    claim = _resting_on(claim, beyond, "the probe to beat its baselines")
    return replace(
        claim,
        finding=f"In {twins['pairs']:,} pairs of games that differ only in the order of their "
        f"evidence, the decoded h differs by {number(*slope)} times what the fitted memory "
        f"predicts, where more than {MIN_SLOPE:g} is required.{claim.finding}",
    )


def causally_used(fit: dict[str, Any], mediation: Row | None, decodable: Claim) -> Claim:
    if not fit["identified"]:
        return _unidentified(fit, "the answers follow no fitted memory that a patch could move")
    if mediation is None:
        return Claim("not_run", "Too few games were patched before the last layer, or none.")
    lead = Estimate(mediation["lead"], *mediation["lead_interval"])
    # Half a run's games are paired, and half the pairs measure.
    claim = judge(4 * mediation["pairs"], (lead, MIN_LEAD))
    claim = _resting_on(claim, decodable, "h to be decodable")
    if claim.verdict == "underpowered" and not claim.finding:
        claim = replace(claim, finding=" More games count only with more `patch --pairs`.")
    verb = "uses" if claim.verdict == "pass" else "is not shown to use"
    finding = f"The model {verb} the subspace that encodes h. {describe_mediation(mediation)}"
    return replace(claim, finding=finding + claim.finding)


def _unidentified(fit: dict[str, Any], consequence: str) -> Claim:
    below = behaviour_rungs(fit)["beta_identified"]
    finding = f"Without an identified β, {consequence}."
    return Claim(below.verdict, finding, games_needed=below.games_needed)
