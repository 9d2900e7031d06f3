"""The claim ladder: what a run supports, each rung with its figure, verdict and plain sentence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefprobe.fitting.cognitive.fit import MAX_WIDTH
from beliefprobe.stats import Estimate, mean
from beliefprobe.study.analyses.fit.text import describe_memory
from beliefprobe.study.analyses.patch.result import Mediated, Patches
from beliefprobe.study.analyses.patch.text import describe_dominant, describe_mediation
from beliefprobe.study.analyses.probe.result import (
    BASELINES,
    Decoded,
    Probes,
    Twins,
    headline,
)
from beliefprobe.study.common.record import has_interval
from beliefprobe.study.common.text import estimate, number, percent, ranges
from beliefprobe.study.ladder import verdicts
from beliefprobe.study.ladder.verdicts import Claim, judge, judge_below, resting_on
from beliefprobe.study.record.replies import Replies
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.study.store.run import Run

MIN_MASS = 0.5  # of the next token's probability, on the buttons
MIN_R2 = 0.02  # and its gain over each baseline
# Two untrained networks differ by the luck of their weights, which no interval over games covers.
MIN_GAIN_OVER_UNTRAINED = 0.1
# R² ends at 1. So against a baseline that is near 1, the probe need only remove this share of the
# baseline's error; and against one that is nearer still, there is nothing to ask.
MIN_ERROR_REMOVED, MIN_ERROR = 0.8, 0.01
MIN_SLOPE = 0.1  # of the decoded difference between twins on the predicted one
MIN_CONTRAST = 0.01  # that predicted difference's mean square, over the variance of h
MIN_LEAD = 0.02  # of a subspace patch's slope over a random one's: float32 makes any trace reliable
MIN_AGREEMENT = 0.5  # of the flips' effects, for a latent that is no fitted memory
MIN_SHARE, MAX_REST = 0.8, 0.2  # of the whole residual's slope: the subspace's, its complement's
_UNPATCHED = (
    "This rung needs at least 20 pairs of games that were patched before the last layer, at a site "
    "other than the decision token."
)


class Subject(NamedTuple):
    """What the upper rungs are about."""

    target: str = "h"
    site: str = "answer"

    def is_fitted(self, fit: Fitted) -> bool:
        """Only a fitted memory has been tested against rival accounts of the answers."""
        return self.target == "h" and fit.memory is not None

    def footing(self, fit: Fitted) -> tuple[str, Claim]:
        """The rung of behaviour that they need."""
        rungs = behaviour_rungs(fit)
        if self.is_fitted(fit):
            return "β to be identified", rungs["beta_identified"]
        return "the answers to use the evidence", rungs["uses_evidence"]


_H = Subject()


def ladder(run: Run, seed: int | None = None, *, target: str = "h") -> dict[str, Claim]:
    subject = Subject(run.target(target), run.task.answer_site)
    probes, patches, best = Probes.of(run), Patches.of(run, target=target), headline(run, target)
    masses = [run.readouts(site).groupby("game").mass for site in run.task.scored_sites]
    tallies = [(by_game.sum().to_numpy(), by_game.size().to_numpy()) for by_game in masses]
    reasons = Replies(**run.replies) if run.settings.reasoning else None
    rungs = {
        "answers_validly": answers_validly(*tallies, seed=run.seed(seed), reasons=reasons),
        **behaviour_rungs(run.fitted),
        **probe_rungs(run.fitted, best, probes.twins_for(target) if probes else None, subject),
    }
    if (layers := run.settings.layers) and best:
        note = f" That is the best of the stored layers, {ranges(layers)}."
        rungs["decodable"] = replace(rungs["decodable"], finding=rungs["decodable"].finding + note)
    if reasons:
        why = "This rung compares probabilities, and choices after a sampled thought have none."
        return rungs | dict.fromkeys(["order_sensitive", "causally_used"], Claim("not_run", why))
    if run.manifest.subject.layers == 1:
        why = "This model has one layer, and a patch in the last layer proves nothing."
        return rungs | {"causally_used": Claim("not_applicable", why)}
    if patches and patches.untested and run.fitted.identified:
        why = "The stored patches have no permutation test. Repeat `patch`."
        return rungs | {"causally_used": Claim("not_run", why)}
    needs = {}
    if not subject.is_fitted(run.fitted):
        needs = vouching(
            run.fitted, rungs["beyond_baselines"], patches.agreement if patches else None
        )
    mediation = patches.mediation if patches else None
    used = causally_used(run.fitted, mediation, rungs["decodable"], subject, needs)
    return rungs | {"causally_used": used}


def vouching(fit: Fitted, beyond: Claim, agreement: Estimate | None) -> dict[str, Claim]:
    """What stands in for an identified β. Without it, a latent's subspace might hold only the last
    observation, or the latent might share a little with whatever the answers really follow."""
    needs = {"the probe to beat its baselines": beyond}
    if agreement:
        need = (
            f"the latent to predict over {MIN_AGREEMENT:.0%} of the flips' squared "
            f"effects, and it predicts {percent(agreement)}"
        )
        needs[need] = judge(fit.games, (agreement, MIN_AGREEMENT))
    return needs


def answers_validly(
    *sites: tuple[np.ndarray, np.ndarray], seed: int, reasons: Replies | None = None
) -> Claim:
    """From each game's total mass and number of readouts: for any presses, and for answers."""
    rng = np.random.default_rng(seed)
    masses = list(filter(None, (mean(*site, rng) for site in sites)))
    claim = judge(len(sites[0][0]), *((mass, MIN_MASS) for mass in masses))
    if len(masses) == 1:
        finding = f"The model puts {percent(*masses)} of its probability on the task's answers."
        caveat = " So the other claims are about how it ranks them, not about what it would write."
        return replace(claim, finding=finding + (caveat if claim.verdict == "fail" else ""))
    press, answer = masses
    if reasons:
        return replace(
            claim,
            finding=f"The model names a button in {percent(press)} of its presses and "
            f"{percent(answer)} of its answers. It did so by itself in {reasons.stated:,} "
            f"replies; {reasons.forced:,} ran out of budget, and count by the probability of "
            "the buttons when the reply is begun for it.",
        )
    caveat = " So the other claims are about how it ranks the buttons, not about its replies."
    return replace(
        claim,
        finding=f"Given the opening words of its reply, the model puts {percent(press)} of its "
        f"probability on the buttons when it presses, and {percent(answer)} when it answers."
        + (caveat if claim.verdict == "fail" else ""),
    )


def behaviour_rungs(fit: Fitted) -> dict[str, Claim]:
    gain = fit.evidence_gain
    evidence = judge(fit.games, (gain, fit.floor))
    account = "The evidence Δh, summed with any leak," if fit.memory else "The ideal observer"
    opening = {
        "pass": "The model's answers depend on the evidence",
        "fail": f"{account} hardly helps to predict the answers",
        "underpowered": "These games do not show that the answers use the evidence",
    }[evidence.verdict]
    finding = (
        f"{opening}: the gain from knowing the outcomes is {estimate(gain, 4)} nats per "
        f"held-out answer, where more than {fit.floor:g} is required."
    )
    if evidence.verdict == "fail":
        finding += (
            f" Other ways to use the {'colours' if fit.memory else 'symbols'} were not tested."
        )
    if evidence.verdict == "pass" and not fit.memory and fit.kappa_f.value < 0:
        finding += " But κ_f is negative: they run against the ideal observer's."
    identified = _beta_identified(fit) if evidence.verdict == "pass" else evidence
    if not fit.memory:
        identified = Claim("not_applicable", "")
    return {
        "uses_evidence": replace(evidence, finding=finding),
        "beta_identified": replace(identified, finding=describe_memory(fit)),
    }


def _beta_identified(fit: Fitted) -> Claim:
    """For an agent that uses the evidence. The fit's own sentence gives the reason."""
    if fit.identified and fit.untested:
        return Claim("not_run", "")
    if not (fit.shortfall and fit.shortfall_margin) or fit.spurious:
        return Claim("fail", "")
    games = fit.games
    tests = [judge_below(games, fit.shortfall, fit.shortfall_margin)]
    if fit.beta_width and fit.beta_width > MAX_WIDTH:
        needed = verdicts.games_needed(games, fit.beta_width / MAX_WIDTH)
        tests.append(Claim("underpowered", "", games_needed=needed))
    if (order := fit.order_needed) and (effect := fit.order_effect) and has_interval(effect):
        tests.append(
            judge(games, (effect, order)) if order > 0 else judge_below(games, effect, order)
        )
    claim = verdicts.worst(*tests)
    if fit.identified:
        return replace(claim, estimate=fit.beta, threshold=None)
    return claim


def probe_rungs(
    fit: Fitted, best: Decoded | None, twins: Twins | None, subject: Subject = _H
) -> dict[str, Claim]:
    """From the probe at the site of the answer. None passes unless the one below it does."""
    if best is None:
        why = f"{subject.target} has not been probed at the {subject.site} token."
        return dict.fromkeys(
            ["decodable", "beyond_baselines", "order_sensitive"], Claim("not_run", why)
        )
    decodable = _decodable(fit, best, subject)
    beyond = _beyond_baselines(fit, best, decodable, subject.target)
    order = _order_sensitive(fit, twins, beyond, subject)
    return {"decodable": decodable, "beyond_baselines": beyond, "order_sensitive": order}


def _decodable(fit: Fitted, best: Decoded, subject: Subject) -> Claim:
    r2 = best.r2
    claim = judge(fit.games, (r2, MIN_R2), (best.baselines["shuffled"].gain, MIN_R2))
    state = "The fitted memory h" if fit.identified else "The ideal memory h (β = 0)"
    if not subject.is_fitted(fit):
        state = f"The latent {subject.target}"
    verb = {"pass": "is", "fail": "is not", "underpowered": "may or may not be"}[claim.verdict]
    return replace(
        claim,
        finding=f"{state} {verb} decodable at the {subject.site} token: R² is {number(*r2)} at "
        f"the best layer, {best.versus('shuffled')}.",
    )


def _beyond_baselines(fit: Fitted, best: Decoded, decodable: Claim, h: str) -> Claim:
    if "untrained" not in best.baselines:
        return Claim("not_run", "The probe has not been compared with an untrained network's.")
    names = [x for x in BASELINES if x in best.baselines and x != "irrelevant"]
    gating = [_against(name, best, fit.games, h) for name in names]
    hardest = verdicts.worst(*sorted(gating, key=_clearance))
    claim = resting_on(replace(hardest, finding=""), {f"{h} to be decodable": decodable})
    opening = {
        "pass": "The probe beats every baseline that it must",
        "fail": "The probe does not beat every baseline that it must",
        "not_applicable": "No probe could beat the baselines",
    }.get(hardest.verdict, "The probe is not shown to beat every baseline that it must")
    finding = f"{opening}: {hardest.finding}{claim.finding}"
    if irrelevant := best.baselines.get("irrelevant"):
        finding += (
            f" Under an irrelevant instruction, this model's R² is {number(irrelevant.score)}. "
            f"That control decides nothing, but shows how much of {h} is there without the task."
        )
    return replace(claim, finding=finding)


def _against(baseline: str, best: Decoded, games: int, h: str) -> Claim:
    floor = MIN_GAIN_OVER_UNTRAINED if baseline == "untrained" else MIN_R2
    score, gain = best.baselines[baseline]
    error = 1 - score
    named = f"{BASELINES[baseline]} ({number(score)})"
    if error < MIN_ERROR and gain.high > -MIN_R2:
        return Claim("not_applicable", f"{h} can be read almost perfectly from {named}.")
    if MIN_ERROR_REMOVED * error >= floor or error < MIN_ERROR:
        finding = (
            f"its gain in R² over {named}, the hardest of them, is {number(*gain)}, where more "
            f"than {floor:g} is required."
        )
        return replace(judge(games, (gain, floor)), finding=finding)
    r2, least = best.r2, score + MIN_ERROR_REMOVED * error
    finding = (
        f"the hardest of them is {named}, which leaves little room above it. The probe has to "
        f"remove {MIN_ERROR_REMOVED:.0%} of that baseline's error, and so needs an R² above "
        f"{number(least, digits=3)}. It has {number(*r2, digits=3)}."
    )
    return replace(judge(games, (r2, least)), finding=finding)


def _clearance(claim: Claim) -> float:
    return claim.estimate.low - (claim.threshold or 0) if claim.estimate else 0


def _order_sensitive(fit: Fitted, twins: Twins | None, beyond: Claim, subject: Subject) -> Claim:
    if twins is None:
        return Claim("not_run", "Too few reordered games have been compared, or none.")
    (need, footing), h, fitted = subject.footing(fit), subject.target, subject.is_fitted(fit)
    if fitted and not fit.identified:
        return _unidentified(footing, "no effect of order is predicted for the probe to follow")
    if twins.contrast < MIN_CONTRAST or not twins.slope:
        claim = resting_on(Claim("not_applicable", ""), {need: footing})
        finding = (
            "There is no effect of order for the probe to follow. Reordering the earlier evidence "
            f"moves this {h} by {twins.contrast:.1%} of its variance, and the test needs "
            f"{MIN_CONTRAST:.0%}."
        )
        return replace(claim, finding=finding + claim.finding)
    needs = {need: footing, "the probe to beat its baselines": beyond}
    claim = resting_on(judge(fit.games, (twins.slope, MIN_SLOPE)), needs)
    expected = "what the fitted memory predicts" if fitted else f"the difference of the true {h}"
    return replace(
        claim,
        finding=f"In {twins.pairs:,} pairs of games that differ only in the order of their "
        f"evidence, the decoded {h} differs by {estimate(twins.slope)} times {expected}, where "
        f"more than {MIN_SLOPE:g} is required.{claim.finding}",
    )


def causally_used(
    fit: Fitted,
    mediation: Mediated | None,
    decodable: Claim,
    subject: Subject = _H,
    further: dict[str, Claim] | None = None,
) -> Claim:
    (need, footing), h = subject.footing(fit), subject.target
    if subject.is_fitted(fit) and not fit.identified:
        return _unidentified(footing, "the answers follow no fitted memory that a patch could move")
    if footing.verdict == "fail" and not subject.is_fitted(fit):
        return Claim("fail", f"This rung needs {need}.")
    if mediation is None:
        return Claim("not_run", _UNPATCHED)
    tested, needs = _patched(mediation, h), {need: footing, f"{h} to be decodable": decodable}
    claim = resting_on(replace(tested, finding=""), needs | (further or {}))
    if claim.verdict == "underpowered" and not claim.finding:
        claim = replace(claim, finding=" More games count only with more `patch --pairs`.")
    verb = "uses" if claim.verdict == "pass" else "is not shown to use"
    finding = f"The model {verb} the subspace that encodes {h}. {tested.finding}{claim.finding}"
    return replace(claim, finding=finding)


def _patched(mediation: Mediated, h: str) -> Claim:
    """The permutation test; or, where h is most of what varies, the test of the complement."""
    games = 4 * mediation.pairs  # Half a run's games are paired, and half the pairs measure.
    claim = judge(games, (mediation.lead, MIN_LEAD), (mediation.margin, 0))
    claim = replace(claim, finding=describe_mediation(mediation, h))
    if claim.verdict == "pass" or not (dominant := mediation.dominant):
        return claim
    carried = judge(games, (dominant.whole, MIN_LEAD), (dominant.share, MIN_SHARE))
    second = verdicts.worst(carried, judge_below(games, dominant.rest, MAX_REST))
    finding = (
        f"{claim.finding} {describe_dominant(dominant, h)} This second test needs more than "
        f"{MIN_SHARE:.0%} in the subspace, and less than {MAX_REST:.0%} outside it."
    )
    return replace(verdicts.best(claim, second), finding=finding)


def _unidentified(below: Claim, consequence: str) -> Claim:
    finding = f"Without an identified β, {consequence}."
    return Claim(below.verdict, finding, games_needed=below.games_needed)
