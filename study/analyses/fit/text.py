"""An agent's fit in plain sentences, for the terminal and the report."""

import math

from beliefprobe.stats import Estimate
from beliefprobe.study.common.record import has_interval, joined_ends
from beliefprobe.study.common.text import estimate, number, percent, side, weight, with_and
from beliefprobe.study.store.fitted import Fitted, Parameters, Performance

CHECKS = {
    "success": "success",
    "sampling_loss": "sampling loss",
    "inference_loss": "inference loss",
    "invalid": "invalid presses",
    "invalid_answer": "invalid answers",
    "repeats": "repeated presses",
    "belief_in_press": "the posterior of the pressed button",
    "belief_in_answer": "the posterior of the answer",
}
INVALID = {"occluded": "an occluded button", "other": "no button named", "missing": "no reply"}


MEMORIES = {
    "evidence": "a leaky sum of the evidence, as in the paper",
    "change-point": "a sum of the evidence that allows for moves of the bias",
    "weights": "a leaky sum with its own weights for RED and GREEN",
    "counts": "the log ratio of each button's discounted counts of RED and GREEN",
}


def describe_replay(fit: Fitted) -> str:
    if not (fit.replayed and fit.kappa_s):
        return ""
    return (
        "These games were replayed. The fit is to what the model would have pressed, but figures "
        "about the presses made (invalid and repeated ones, the sampling loss, and their checks) "
        "describe whoever made them."
    )


def describe_play(fit: Fitted) -> str:
    if fit.success is None:
        return "No game has both a final answer and its biased button, so success is unknown."
    chance = 1 / len(fit.omega_f)
    verb = "named" if fit.kappa_s else "expected RED most from"
    return (
        f"It {verb} the biased button in {percent(fit.success)} of "
        f"{fit.scored_games:,} games, which is {side(fit.success, chance)} "
        f"chance ({chance:.0%}). An ideal observer of the same presses scores "
        f"{percent(fit.ideal_success)}."
    )


def describe_losses(fit: Performance) -> str:
    if fit.success is None:
        return ""
    sentence = (
        f"Its inference loss, against that observer, is {percent(fit.inference_loss)} of games."
    )
    if not (fit.sampling_loss and fit.optimal_success):
        cause = "the game has a hazard, or is too large to solve exactly"
        if not fit.occlusion_fits:
            cause = "the occlusion favours some buttons, or carries over from round to round"
        sentence += f" Its sampling loss is unknown, as {cause}."
    else:
        hidden = f"{fit.occluded:.0%} of the buttons" if fit.occluded else "no button"
        sentence += (
            f" Its sampling loss is {percent(fit.sampling_loss)}, against the best sampler's score"
            f" of {fit.optimal_success.value:.1%} in games as long as these with {hidden} occluded."
        )
        if not fit.available_known:
            sentence += " That occlusion is taken from the settings: the table does not record it."
    if not fit.rates_fit:
        rates = {"biased": fit.biased_red, "fair": fit.fair_red}
        shown = [f"{percent(rate)} on {kind} buttons" for kind, rate in rates.items() if rate]
        sentence += (
            f" But these games do not follow the rates in the settings: RED showed in"
            f" {' and '.join(shown)}. The losses and the ideal observer assume the settings."
        )
    return sentence


def describe_invalid(fit: Performance) -> str:
    def phase(total: Estimate | None, name: str, plural: str) -> str:
        if not (total and total.value):
            return f"None of its {plural} was invalid."
        shares = {
            cause: getattr(fit, f"invalid_{name}_{kind}", 0) for kind, cause in INVALID.items()
        }
        causes = ", ".join(f"{cause} {share:.1%}" for cause, share in shares.items() if share)
        return f"Of its {plural}, {percent(total)} were invalid{causes and ': '}{causes}."

    final = f" {phase(fit.invalid_answer, 'answer', 'final answers')}" if fit.invalid_answer else ""
    return phase(fit.invalid, "press", "presses") + final


def obstacle(fit: Parameters) -> str:
    """Why β is not identified."""
    _, low, high = fit.evidence_gain
    if high <= fit.floor:
        return "the evidence Δh does not help to predict the answers"
    if low <= fit.floor:
        return "these games are too few to tell whether the evidence Δh predicts the answers"
    if fit.confounded:
        return "the evidence helps only beside a habit of repeating presses, which outweighs it"
    if fit.spurious:
        return "the fit finds a small leak, but the order of the evidence has no such effect"
    if fit.misfit:
        return f"a rival predicts the answers clearly better. {describe_shortfall(fit)}"
    if width := fit.beta_width:
        return f"these games are too few to place it, as its interval is {number(width)} wide"
    return "no answer follows more than one round, so there is nothing to forget"


def describe_shortfall(fit: Parameters) -> str:
    return (
        f"The fitted memory misses {percent(fit.shortfall)} of what the outcomes tell about the "
        f"answers, compared with the rival “{fit.shortfall_rival}”, and may miss at most "
        f"{fit.shortfall_margin:.0%}"
    )


def describe_choice(fit: Fitted) -> str:
    """Which memory the held-out answers chose."""
    if not fit.memories:
        return ""
    [(name, chosen)] = [x for x in fit.memories.items() if x[1].chosen]
    others = [f"“{x}” {y.explained.value:z.0%}" for x, y in fit.memories.items() if x != name]
    sentence = (
        f"Held-out answers choose the memory “{name}”: {MEMORIES[name]}. It explains "
        f"{percent(chosen.explained)} of their variation, beside {with_and(others)}."
    )
    if share := fit.red_share:
        sentence += f" RED's share of the two weights is {estimate(share)}, where 1 ignores GREEN."
    if fit.pseudo_count:
        sentence += f" Its pseudo-count is {estimate(fit.pseudo_count)}."
    return sentence + (
        " The predictions level off, as a posterior's would." if fit.saturating else ""
    )


def describe_responses(fit: Fitted) -> str:
    if not (found := fit.responses):
        return ""
    opening = {
        "tracks": "The model only tracks each button's colours, with no sign of inferring the "
        "biased one",
        "infers": "The model infers the biased button",
        None: "These games do not show whether the model infers the biased button",
    }[found.verdict]
    return (
        f"{opening}. A RED in place of a GREEN raises the log-odds of RED from the same button by "
        f"{_doubled(found.own)}, and changes those from another button by "
        f"{_doubled(found.others)}. The ratio is {estimate(found.ratio)}, where an exact watcher "
        f"has {number(found.ideal.value)}."
    )


def _doubled(found: Estimate) -> str:
    """A flip changes the net REDs by 2."""
    return number(*(2 * x for x in found))


def describe_observer(fit: Fitted) -> str:
    if not fit.explained:
        return ""
    return (
        f"The ideal observer's logits explain {percent(fit.explained)} of the variation in "
        f"held-out answers, with a weight κ_f of {weight(fit.kappa_f)}. The observer itself has 1."
    )


def describe_memory(fit: Fitted) -> str:
    if not fit.memory:
        return "This task's belief is that of its ideal observer, which has no leak to identify."
    if not fit.identified:
        return f"β is not identified: {obstacle(fit)}. It is held at 0, so h is the ideal memory."
    sentence = (
        f"The memory leak β is {weight(fit.beta)}; from the answers alone, allowing for "
        f"repeated presses, it is {weight(fit.beta_from_answers)}."
    )
    if fit.memory != "evidence" or not fit.kappa_s:
        beyond = ", beyond what the hazard calls for" if fit.memory == "change-point" else ""
        sentence = (
            f"The memory is {MEMORIES[fit.memory]}. Its leak β is {weight(fit.beta)}{beyond}."
        )
    if fit.order_effect:
        sentence += (
            f" Beyond the counts of colours, the effect of order is {weight(fit.order_effect)}."
        )
    sentence += f" {_direction(fit)}"
    if (fit.kappa_f.high if has_interval(fit.kappa_f) else fit.kappa_f.value) < 0:
        sentence += " But κ_f is negative: the answers run against the evidence."
    if not (fit.shortfall and fit.shortfall_margin):
        sentence += (
            " This stored fit has not tested whether a leak describes the answers. Repeat `fit`."
        )
    elif fit.shortfall.high >= fit.shortfall_margin:
        sentence += (
            " These games are too few to show that one leak describes the answers: the rival "
            f"“{fit.shortfall_rival}” may predict them clearly better."
        )
    if fit.fits_poorly:
        sentence += f" “{fit.preferred}” predicts better, so β and h are only an approximation."
    return sentence


def _direction(fit: Fitted) -> str:
    """Named only if all three estimates show it, at the precision that is printed."""
    effect, sign = fit.order_effect, math.copysign(1, fit.kappa_f.value)
    order = [sign * effect.low, sign * effect.high] if effect and has_interval(effect) else [0]
    leaks = [end for x in (fit.beta, fit.beta_from_answers) if x for end in (x.low, x.high)]
    ends = [round(x, 3) for x in (*leaks, *order)]
    if min(ends) > 0:
        return "Late evidence counts for more than early evidence (recency)."
    if max(ends) < 0:
        return "Early evidence counts for more than late evidence (primacy)."
    return "Together they do not show that early or late evidence counts for more."


def describe_weights(fit: Fitted) -> str:
    parts = [f"{symbol} = {weight(x)}" for symbol, x in _weights(fit).items()]
    for symbol, omega in {"ω_s": fit.omega_s, "ω_f": fit.omega_f}.items():
        if omega:
            parts.append(f"{symbol} = {', '.join(number(x.value) for x in omega)}")
    opening = "" if fit.identified or not fit.memory else "With β at 0: "
    return f"{opening}{'; '.join(parts)}. {qualify_weights(fit)}".strip()


def _weights(fit: Fitted) -> dict[str, Estimate]:
    found = {"κ_s": fit.kappa_s, "κ_f": fit.kappa_f, "log θ": fit.log_theta}
    return {symbol: x for symbol, x in found.items() if x}


def qualify_weights(fit: Fitted) -> str:
    notes = []
    if not all(map(has_interval, _weights(fit).values())):
        notes += ["A weight is infinite if no choice goes against it."]
    if not fit.available_known and fit.occluded:
        notes += [
            "The table does not say which buttons were available, so the fit takes all to have "
            "been. If some were not, κ_s is too low and the NLL too high, and nothing fitted to "
            "the presses can be trusted."
        ]
    return " ".join(notes)


def describe_rivals(fit: Fitted) -> str:
    name, rivals = fit.preferred, fit.rivals
    adequate = sum(rival.adequate for rival in rivals.values())
    finding = f"{adequate} predict about equally well, and the simplest of them is “{name}”"
    train = fit.train_nll and fit.train_nll.value
    loss = "NLL" if fit.fitted_to == "choices" else "cross-entropy"
    sentence = (
        f"The fit's {loss} is {train:.3f} per choice, and {weight(fit.test_nll)} held "
        f"out. Of {len(rivals)} models, {finding if adequate > 1 else f'“{name}” predicts best'}."
    )
    if weights := fit.preferred_weights:
        names = [x for x in weights if not x.endswith("_interval") and weights[x] is not None]
        found = {x: joined_ends(weights[x], weights[f"{x}_interval"]) for x in names}
        sentence += f" It has {'; '.join(f'{name} = {weight(x)}' for name, x in found.items())}."
    if fit.identified and name == "perfect memory":
        sentence += " So any leak that the fit measures is too small to matter for prediction."
    return sentence


def describe_extensions(fit: Fitted) -> str:
    if fit.beta_s is None:
        return (
            "The presses are not shown to add up the evidence, so they give no β of their own, "
            "and no trend in κ_s."
        )
    opening = "Allowing for repeated presses, the" if fit.habit else "The"
    sentence = f"{opening} presses alone give β = {weight(fit.beta_s)}"
    if fit.beta_f is not None:
        sentence += f", and the answers {weight(fit.beta_f)}"
        sentence += f", a difference of {weight(fit.beta_f_minus_s)}"
    sentence += "."
    if fit.kappa_s_slope is not None:
        sentence += (
            f" Left free to change, κ_s is {weight(fit.kappa_s_start)} in round 2, and "
            f"moves by {weight(fit.kappa_s_slope)} a round."
        )
    models = ("beta per phase", "kappa by round")
    if poor := [f"“{x}”" for x in models if not fit.rivals[x].adequate]:
        sentence += (
            f" Another model predicts better than {' and '.join(poor)}, whose figures may "
            "therefore stand in for something else."
        )
    return sentence


def describe_checks(fit: Fitted) -> str:
    if not fit.predictive:
        return ""
    checks = fit.predictive.checks
    missed = [
        f"{CHECKS[name]} (real {check.observed:z.3f}, fitted {check.predicted.value:z.3f})"
        for name, check in checks.items()
        if not check.reproduced
    ]
    count = f"The fitted agent reproduces {len(checks) - len(missed)} of {len(checks)} statistics"
    sentence = f"{count}, but not {'; '.join(missed)}.".replace("-", "−") if missed else f"{count}."
    if missed and not fit.predictive.sampled:
        sentence += (
            " That need not be the model's fault: the fitted agent samples from its probabilities,"
            " and the real choices were not drawn that way."
        )
    return sentence


def describe_fit(fit: Fitted) -> list[str]:
    watched = (describe_play, describe_choice, describe_memory, describe_responses)
    predicted = (*(watched if fit.memory else [describe_observer]), describe_weights)
    played = (
        describe_replay,
        describe_play,
        describe_losses,
        describe_invalid,
        describe_choice,
        describe_memory,
        describe_weights,
        describe_extensions,
        describe_rivals,
        describe_checks,
    )
    return [
        sentence
        for describe in (played if fit.kappa_s else predicted)
        if (sentence := describe(fit))
    ]


def describe_method(fit: Fitted) -> str:
    if not fit.memory:
        return (
            "The model's logits were fitted as a multiple of the ideal observer's, and counted as "
            f"using the evidence if that gained reliably more than {fit.floor:g} nats per held-out "
            "answer."
        )
    outcome = "Here it was identified." if fit.identified else "It was not, so h is that of β = 0."
    choice = f" Of {len(fit.memories)} memories, h is {MEMORIES[fit.memory]}."
    rivals = "" if fit.untested else "and no rival predicted them clearly better, "
    return (
        f"A leaky accumulator of evidence h, with leak β, was fitted to its {fit.fitted_to} by "
        "weakly penalised maximum likelihood. β counted as identified if the outcomes improved "
        f"the held-out prediction of answers by reliably more than {fit.floor:g} nats each, "
        f"{rivals}among other checks. {outcome}{choice if fit.memories else ''}"
    )
