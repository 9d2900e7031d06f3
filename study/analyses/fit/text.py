"""An agent's fit in plain sentences, for the terminal and the report. Each takes its JSON."""

import math

from beliefprobe.study.sentences import Summary, number, percent, side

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
_WEIGHTS = {"kappa_s": "κ_s", "kappa_f": "κ_f", "log_theta": "log θ"}
INVALID = {"occluded": "an occluded button", "other": "no button named", "missing": "no reply"}


def rate(fit: Summary, name: str) -> str:
    return percent(fit[name], *fit[f"{name}_interval"])


def value(fit: Summary, name: str) -> str:
    if fit[f"{name}_interval"] is None:
        return "+∞" if fit[name] > 0 else "−∞"
    return number(fit[name], *fit[f"{name}_interval"], digits=3)


def fits_poorly(fit: Summary) -> bool:
    """Whether the fit gives a β, although a rival predicts the choices reliably better."""
    return fit["identified"] and "rivals" in fit and not fit["rivals"]["cognitive"]["adequate"]


def describe_replay(fit: Summary) -> str:
    if not fit.get("replayed"):
        return ""
    return (
        "These games were replayed. The fit is to what the model would have pressed, but figures "
        "about the presses made (invalid and repeated ones, the sampling loss, and their checks) "
        "describe whoever made them."
    )


def describe_play(fit: Summary) -> str:
    if fit["success"] is None:
        return "No game has both a final answer and its biased button, so success is unknown."
    chance = 1 / len(fit["omega_f"])
    low, high = fit["success_interval"]
    return (
        f"It named the biased button in {rate(fit, 'success')} of "
        f"{fit.get('scored_games', fit['games']):,} games, which is {side(low, high, chance)} "
        f"chance ({chance:.0%}). An ideal observer of the same presses scores "
        f"{rate(fit, 'ideal_success')}."
    )


def describe_losses(fit: Summary) -> str:
    if fit["success"] is None:
        return ""
    sentence = (
        f"Its inference loss, against that observer, is {rate(fit, 'inference_loss')} of games."
    )
    if fit["sampling_loss"] is None:
        cause = "the game is too large to solve exactly"
        if not fit["occlusion_fits"]:
            cause = "the occlusion favours some buttons, or carries over from round to round"
        sentence += f" Its sampling loss is unknown, as {cause}."
    else:
        hidden = f"{fit['occluded']:.0%} of the buttons" if fit["occluded"] else "no button"
        sentence += (
            f" Its sampling loss is {rate(fit, 'sampling_loss')}, against the best sampler's score"
            f" of {fit['optimal_success']:.1%} in games as long as these with {hidden} occluded."
        )
        if not fit["available_known"]:
            sentence += " That occlusion is taken from the settings: the table does not record it."
    if not fit["rates_fit"]:
        shown = [
            f"{rate(fit, f'{x}_red')} on {x} buttons"
            for x in ("biased", "fair")
            if fit[f"{x}_red"] is not None
        ]
        sentence += (
            f" But these games do not follow the rates in the settings: RED showed in"
            f" {' and '.join(shown)}. The losses and the ideal observer assume the settings."
        )
    return sentence


def describe_invalid(fit: Summary) -> str:
    def phase(total: str, name: str, plural: str) -> str:
        if not fit[total]:
            return f"None of its {plural} was invalid."
        shares = {cause: fit.get(f"invalid_{name}_{kind}") for kind, cause in INVALID.items()}
        causes = ", ".join(f"{cause} {share:.1%}" for cause, share in shares.items() if share)
        return f"Of its {plural}, {rate(fit, total)} were invalid{causes and ': '}{causes}."

    answers = fit.get("invalid_answer") is not None
    final = f" {phase('invalid_answer', 'answer', 'final answers')}" if answers else ""
    return phase("invalid", "press", "presses") + final


def obstacle(fit: Summary) -> str:
    """Why β is not identified."""
    low, high = fit["evidence_gain_interval"]
    if high <= fit["floor"]:
        return "the evidence Δh does not help to predict the answers"
    if low <= fit["floor"]:
        return "these games are too few to tell whether the evidence Δh predicts the answers"
    if fit.get("confounded"):
        return "the evidence helps only beside a habit of repeating presses, which outweighs it"
    if fit.get("spurious"):
        return "the fit finds a small leak, but the order of the evidence has no such effect"
    if fit.get("misfit"):
        return f"a rival predicts the answers clearly better. {describe_shortfall(fit)}"
    if width := fit.get("beta_width"):
        return f"these games are too few to place it, as its interval is {number(width)} wide"
    return "no answer follows more than one round, so there is nothing to forget"


def describe_shortfall(fit: Summary) -> str:
    return (
        f"The fitted memory misses {rate(fit, 'shortfall')} of what the outcomes tell about the "
        f"answers, compared with the rival “{fit['shortfall_rival']}”, and may miss at most "
        f"{fit['shortfall_margin']:.0%}"
    )


def describe_memory(fit: Summary) -> str:
    if not fit["identified"]:
        return f"β is not identified: {obstacle(fit)}. It is held at 0, so h is the ideal memory."
    sentence = (
        f"The memory leak β is {value(fit, 'beta')}; from the answers alone, allowing for "
        f"repeated presses, it is {value(fit, 'beta_from_answers')}."
    )
    if "order_effect" in fit:
        sentence += (
            f" Beyond the counts of colours, the effect of order is {value(fit, 'order_effect')}."
        )
    sentence += f" {_direction(fit)}"
    if (fit["kappa_f_interval"] or [fit["kappa_f"]])[-1] < 0:
        sentence += " But κ_f is negative: the answers run against the evidence."
    if "shortfall" not in fit:
        sentence += (
            " This stored fit has not tested whether a leak describes the answers. Repeat `fit`."
        )
    elif fit["shortfall_interval"][1] >= fit["shortfall_margin"]:
        sentence += (
            " These games are too few to show that one leak describes the answers: the rival "
            f"“{fit['shortfall_rival']}” may predict them clearly better."
        )
    if fits_poorly(fit):
        sentence += f" “{fit['preferred']}” predicts better, so β and h are only an approximation."
    return sentence


def _direction(fit: Summary) -> str:
    """Named only if all three estimates show it, at the precision that is printed."""
    order = [x * math.copysign(1, fit["kappa_f"]) for x in fit.get("order_effect_interval") or [0]]
    ends = [
        round(x, 3) for x in (*fit["beta_interval"], *fit["beta_from_answers_interval"], *order)
    ]
    if min(ends) > 0:
        return "Late evidence counts for more than early evidence (recency)."
    if max(ends) < 0:
        return "Early evidence counts for more than late evidence (primacy)."
    return "Together they do not show that early or late evidence counts for more."


def describe_weights(fit: Summary) -> str:
    parts = [f"{x} = {value(fit, name)}" for name, x in _WEIGHTS.items() if fit[name] is not None]
    parts += [f"ω_{x} = {', '.join(map(number, fit[f'omega_{x}']))}" for x in "sf"]
    opening = "" if fit["identified"] else "With β at 0: "
    return f"{opening}{'; '.join(parts)}. {qualify_weights(fit)}".strip()


def qualify_weights(fit: Summary) -> str:
    notes = []
    if any(fit[name] is not None and fit[f"{name}_interval"] is None for name in _WEIGHTS):
        notes += ["A weight is infinite if no choice goes against it."]
    if not fit.get("available_known", True) and fit["occluded"]:
        notes += [
            "The table does not say which buttons were available, so the fit takes all to have "
            "been. If some were not, κ_s is too low and the NLL too high, and nothing fitted to "
            "the presses can be trusted."
        ]
    return " ".join(notes)


def describe_rivals(fit: Summary) -> str:
    name, rivals = fit["preferred"], fit["rivals"]
    adequate = sum(rival["adequate"] for rival in rivals.values())
    finding = f"{adequate} predict about equally well, and the simplest of them is “{name}”"
    loss = "NLL" if fit["fitted_to"] == "choices" else "cross-entropy"
    sentence = (
        f"The fit's {loss} is {fit['train_nll']:.3f} per choice, and {value(fit, 'test_nll')} held "
        f"out. Of {len(rivals)} models, {finding if adequate > 1 else f'“{name}” predicts best'}."
    )
    if weights := fit["preferred_weights"]:
        names = [x for x in weights if not x.endswith("_interval") and weights[x] is not None]
        sentence += f" It has {'; '.join(f'{x} = {value(weights, x)}' for x in names)}."
    if fit["identified"] and name == "perfect memory":
        sentence += " So any leak that the fit measures is too small to matter for prediction."
    return sentence


def describe_extensions(fit: Summary) -> str:
    if fit["beta_s"] is None:
        return (
            "The presses are not shown to add up the evidence, so they give no β of their own, "
            "and no trend in κ_s."
        )
    opening = "Allowing for repeated presses, the" if fit["habit"] else "The"
    sentence = f"{opening} presses alone give β = {value(fit, 'beta_s')}"
    if fit["beta_f"] is not None:
        sentence += f", and the answers {value(fit, 'beta_f')}"
        sentence += f", a difference of {value(fit, 'beta_f_minus_s')}"
    sentence += "."
    if fit["kappa_s_slope"] is not None:
        sentence += (
            f" Left free to change, κ_s is {value(fit, 'kappa_s_start')} in round 2, and "
            f"moves by {value(fit, 'kappa_s_slope')} a round."
        )
    models = ("beta per phase", "kappa by round")
    if poor := [f"“{x}”" for x in models if not fit["rivals"][x]["adequate"]]:
        sentence += (
            f" Another model predicts better than {' and '.join(poor)}, whose figures may "
            "therefore stand in for something else."
        )
    return sentence


def describe_checks(fit: Summary) -> str:
    checks = fit["predictive"]["checks"]
    missed = [
        "{} (real {observed:z.3f}, fitted {predicted:z.3f})".format(CHECKS[name], **check)
        for name, check in checks.items()
        if not check["reproduced"]
    ]
    count = f"The fitted agent reproduces {len(checks) - len(missed)} of {len(checks)} statistics"
    sentence = f"{count}, but not {'; '.join(missed)}.".replace("-", "−") if missed else f"{count}."
    if missed and not fit["predictive"]["sampled"]:
        sentence += (
            " That need not be the model's fault: the fitted agent samples from its probabilities,"
            " and the real choices were not drawn that way."
        )
    return sentence


def describe_fit(fit: Summary) -> list[str]:
    parts = (
        describe_replay,
        describe_play,
        describe_losses,
        describe_invalid,
        describe_memory,
        describe_weights,
        describe_extensions,
        describe_rivals,
        describe_checks,
    )
    return [sentence for describe in parts if (sentence := describe(fit))]


def describe_recovery(result: Summary) -> list[str]:
    lines = [
        f"β was identified in {result['identified']} of {len(result['trials'])} simulated "
        f"experiments of {result['games']:,} games."
    ]
    lines += [
        f"Over {x['trials']} of those, the 95% interval of {name} held the truth "
        f"{x['coverage']:.0%} of the time, and the median error was {x['median_error']:.3f}."
        for name, x in result["parameters"].items()
    ]
    if models := result["models"]:
        right = sum(counts[name] for name, counts in models.items())
        lines.append(
            f"The planted model was preferred in {right} of {len(models) * result['repeats']}."
        )
    lines += [
        f"“{name}” was taken for “{other}” in {count} of {result['repeats']}."
        for name, counts in models.items()
        for other, count in counts.items()
        if count and other != name
    ]
    return lines
