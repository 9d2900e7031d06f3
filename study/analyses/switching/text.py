"""Switching in plain sentences, for the terminal and the report."""

from collections.abc import Iterator

from beliefprobe.study.analyses.probe.result import BASELINES
from beliefprobe.study.common.record import value_of
from beliefprobe.study.common.text import estimate, number, several

from .result import Gain, StateProbes, States, Switcher, Switchers

_NAMES = {"wm": "the weighted mean", "pm": "the mixture", "hmm": "the HMM"}
_GAINS = {
    "pm_over_wm": "The mixture over the weighted mean",
    "hmm_over_pm": "The HMM over the mixture",
    "shuffled_over_pm": "The same with shuffled trials",
}
_RIVALS = {"belief": "the belief alone"} | {x: BASELINES[x] for x in ("last_and_own", "untrained")}
_READINGS = {
    "unused": "So on bias-driven choices the belief is there, but unused.",
    "weaker": "So on bias-driven choices the belief is there, but weaker.",
    "not found": "On bias-driven choices this probe finds no belief beyond that and the baselines.",
    "undetermined": "These choices do not say whether the belief is there in the bias state.",
    "not decodable": "Even in the evidence state, h is not shown to beat zero and the baselines.",
}
_VERDICTS = {
    "no evidence": "It is not shown to use the evidence, so switching cannot be tested.",
    "blend is better": "It does not switch: the weighted mean predicts reliably better.",
    "not shown": "No switching is shown: nothing clearly beats the weighted mean {by}.",
    "single strategy": "No switching is shown. Of the three models {model} is preferred, but "
    "switching gains only {gain} over a single strategy: {rival}.{hint}",
    "sampling luck": "No switching is shown. Its choices fit {model}, but its probabilities are "
    "about the same mixture throughout, so only the luck of sampling tells the states apart.",
    "mixes": "It switches, but is not shown to persist: the mixture is preferred {by}.",
    "persists": "It switches, and persists in a state: the HMM is preferred {by}.",
    "alternates": "It switches, and tends to alternate: the HMM is preferred {by}.",
    "runs differ": "It stays in a state for long, or its {run}s simply differ: the HMM is "
    "preferred {by}, but is not shown to gain from the order of the trials.",
    "linked": "It switches, and the HMM is preferred {by}; but a state is not shown to last from "
    "one {step} to the next.",
}


def title(name: str, subject: Switcher) -> str:
    name, response = (name, "choice") if _plays(subject) else (f"Subject {name}", "estimate")
    counts = f"{several(subject.responses, response)} in {several(subject.runs, _run(subject))}"
    return f"{name}: {counts}" + (f", and {subject.missing:,} missing" if subject.missing else "")


def describe_subject(subject: Switcher) -> Iterator[str]:
    yield verdict(subject)
    yield from _comparison(subject)
    if subject.switches:
        yield from _states(subject)
    if subject.switches or subject.reading == "sampling luck":
        yield from _leanings(subject.states)
    for site, probes in (subject.probes or {}).items():
        yield from _probes(site, probes, subject.switches)
    yield from _cautions(subject)


def verdict(subject: Switcher) -> str:
    rival = subject.rival
    return _VERDICTS[subject.reading].format(
        model=_NAMES[subject.preferred],
        by="on held-out data" if subject.gains else "by BIC, with too few runs to hold one out",
        gain=estimate(rival.value, 3),
        rival=rival.name,
        hint=" Try --habit." if "own choices" in rival.name and not subject.habit else "",
        run=_run(subject),
        step="press" if _plays(subject) else "trial",
    )


def describe_together(result: Switchers) -> Iterator[str]:
    if not (total := result.together) or len(result.subjects) == 1:
        return
    sums = ", ".join(f"{name.upper()} {_large(getattr(total, name))}" for name in _NAMES)
    switchers = sum(x.switches for x in result.subjects.values())
    yield f"{switchers} of {len(result.subjects)} switch. Summed log-likelihoods: {sums}."
    for name, label in _GAINS.items():
        if gain := total.gains.get(name):
            count = f"positive in {gain.positive} of {total.tested}"
            yield f"{label}, held out: {estimate(gain.value, 3)}, {count}{_test(gain)}."


def _comparison(subject: Switcher) -> Iterator[str]:
    models, gains = subject.models, subject.gains
    scores = (
        f"{x.upper()} {_large(models[x].log_likelihood)} ({_large(models[x].bic)})" for x in _NAMES
    )
    yield f"Log-likelihood (BIC): {', '.join(scores)}."
    if not gains:
        return
    mixing, lasting, shuffled = (estimate(gains[name].value, 3) for name in _GAINS)
    yield (
        f"In held-out nats per response, the mixture gains {mixing} over the weighted mean, and "
        f"the HMM {lasting} over the mixture; with shuffled trials, {shuffled}."
    )
    if subject.reading == "mixes" and subject.lasts:
        yield f"BIC prefers the HMM, but its held-out gain varies by {_run(subject)}."
    if subject.reading == "persists" and gains["shuffled_over_pm"].reliable:
        yield (
            f"The order of the trials matters. What survives the shuffle comes from "
            f"{_run(subject)}s that differ, or from states that last for much of one."
        )


def _states(subject: Switcher) -> Iterator[str]:
    states, unit = subject.states, "presses" if _plays(subject) else "trials"
    for name, state in {"bias": states.bias, "evidence": states.evidence}.items():
        parts = [f"In the HMM, the {name} state has {estimate(state.share)} of the {unit}"]
        if state.answer_share:
            parts[0] += f" and {estimate(state.answer_share)} of the answers"
        if subject.lasts and state.stay:
            parts.append(f"stays with probability {estimate(state.stay)}")
            length = state.dwell and f"lasts {estimate(state.dwell, 1)} {unit}"
            parts.append(f"and {length or 'is not left'}")
        yield f"{', '.join(parts)}."
    if subject.lasts and states.persistence:
        yield f"Being in a state adds {estimate(states.persistence)} to its next probability."


def _leanings(states: States) -> Iterator[str]:
    if (bias := states.bias.leaning) and (evidence := states.evidence.leaning):
        yield (
            f"Its own probabilities give the evidence a weight of {estimate(bias)} on the bias "
            f"state's choices, and {estimate(evidence)} on the evidence state's."
        )


def _probes(site: str, probes: StateProbes, switches: bool) -> Iterator[str]:
    opening = f"At the {site} token" + ("" if switches else ", for states that may not be real")
    if not (state := probes.state):
        yield f"{opening}, the posterior hardly varies, so there is no state to decode."
    elif state.r2.low <= 0:
        yield f"{opening}, the state has R² {estimate(state.r2)}, and is not shown to be decodable."
    else:
        place = f"best in layer {state.layer}: {state.versus_all(_RIVALS)}"
        yield f"{opening}, the state has R² {estimate(state.r2)}, {place}."
    if not ((bias := probes.bias) and (evidence := probes.evidence)):
        games = several(min(probes.games.values()), "game")
        yield f"To score h within each state there, too few choices can be matched: in {games}."
        return
    borrowed = number((probes.misassigned or 0) * max(evidence.r2.value, 0))
    reading = f" {_READINGS[probes.reading]}" if switches else ""
    yield (
        f"There h has R² {estimate(evidence.r2)} on {probes.choices['evidence']:,} choices of the "
        f"evidence state, and {estimate(bias.r2)} on {probes.choices['bias']:,} of the bias state: "
        f"{bias.versus_all(_RIVALS)}. The gap is {value_of(probes.gap)}, and misassigned choices "
        f"alone would give {borrowed}.{reading}"
    )


def _cautions(subject: Switcher) -> Iterator[str]:
    models = {name.upper(): subject.models[name] for name in _NAMES}
    if subject.fitted_to != "choices":
        yield "Its presses were not drawn from its probabilities, so new draws were fitted."
    if skipped := subject.skipped:
        yield f"{several(skipped, 'trial number')} had no row; the chain goes straight on there."
    if rare := [name for name, model in models.items() if not model.settled]:
        yield f"Few starts reached the best fit of {' and '.join(rare)}, so there may be a better."
    if capped := [name for name, model in models.items() if model.parameters.get("capped")]:
        yield (
            f"In {' and '.join(capped)} a κ is at its limit: some estimates hit their mark "
            "exactly, and the size of the log-likelihood then depends on that limit."
        )
    if _plays(subject) or not subject.switches:
        return
    for name in ("PM", "HMM"):
        prior, evidence = (models[name].parameters[f"kappa_{x}"] for x in ("prior", "evidence"))
        if prior < evidence:
            yield (
                f"In {name} the bias state is the more scattered (κ {number(prior, digits=1)} "
                f"against {number(evidence, digits=1)}), so it may hold guesses as well."
            )


def _plays(subject: Switcher) -> bool:
    return subject.data == "games"


def _run(subject: Switcher) -> str:
    return "game" if _plays(subject) else "run"


def _test(gain: Gain) -> str:
    if gain.t is None or gain.p is None:
        return ""
    p = "< 0.0001" if gain.p < 1e-4 else f"= {gain.p:.2g}"
    return f"; t({gain.df}) = {number(gain.t)}, p {p}"


def _large(value: float) -> str:
    return f"{value:z,.1f}".replace("-", "−")
