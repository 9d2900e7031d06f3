"""Switching in plain sentences, for the terminal and the report."""

from collections.abc import Iterator, Mapping
from typing import Any

from beliefprobe.study.sentences import BASELINES, compare, estimate, number, several

Row = Mapping[str, Any]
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


def title(name: str, subject: Row) -> str:
    name, response = (name, "choice") if _plays(subject) else (f"Subject {name}", "estimate")
    counts = (
        f"{several(subject['responses'], response)} in {several(subject['runs'], _run(subject))}"
    )
    return f"{name}: {counts}" + f", and {subject['missing']:,} missing" * bool(subject["missing"])


def describe_subject(subject: Row) -> Iterator[str]:
    yield verdict(subject)
    yield from _comparison(subject)
    if subject["switches"]:
        yield from _states(subject)
    if subject["switches"] or subject["reading"] == "sampling luck":
        yield from _leanings(subject["states"]["bias"], subject["states"]["evidence"])
    for site, probes in (subject.get("probes") or {}).items():
        yield from _probes(site, probes, subject["switches"])
    yield from _cautions(subject)


def verdict(subject: Row) -> str:
    rival = subject["rival"]
    return _VERDICTS[subject["reading"]].format(
        model=_NAMES[subject["preferred"]],
        by="on held-out data" if subject["gains"] else "by BIC, with too few runs to hold one out",
        gain=estimate(rival, 3),
        rival=rival["name"],
        hint=" Try --habit." * ("own choices" in rival["name"] and not subject["habit"]),
        run=_run(subject),
        step="press" if _plays(subject) else "trial",
    )


def lasts(subject: Row) -> bool:
    """Whether the HMM's times are worth giving. Where it adds nothing, they may be arbitrary."""
    by_bic = subject["models"]["hmm"]["bic"] < subject["models"]["pm"]["bic"]
    return subject["switches"] and (by_bic or subject["preferred"] == "hmm")


def describe_together(result: Row) -> Iterator[str]:
    total, subjects = result["together"], result["subjects"].values()
    if len(subjects) > 1:
        sums = ", ".join(f"{name.upper()} {_large(total[name])}" for name in _NAMES)
        switchers = sum(x["switches"] for x in subjects)
        yield f"{switchers} of {len(subjects)} switch. Summed log-likelihoods: {sums}."
    for name, label in _GAINS.items() if total["gains"] else ():
        gain = total["gains"][name]
        count = f"positive in {gain['positive']} of {total['tested']}"
        yield f"{label}, held out: {estimate(gain, 3)}, {count}{_test(gain)}."


def _comparison(subject: Row) -> Iterator[str]:
    models, gains = subject["models"], subject["gains"]
    scores = (f"{x.upper()} {_large(subject[x])} ({_large(models[x]['bic'])})" for x in _NAMES)
    yield f"Log-likelihood (BIC): {', '.join(scores)}."
    if not gains:
        return
    mixing, lasting, shuffled = (estimate(gains[name], 3) for name in _GAINS)
    yield (
        f"In held-out nats per response, the mixture gains {mixing} over the weighted mean, and "
        f"the HMM {lasting} over the mixture; with shuffled trials, {shuffled}."
    )
    if subject["reading"] == "mixes" and lasts(subject):
        yield f"BIC prefers the HMM, but its held-out gain varies by {_run(subject)}."
    if subject["reading"] == "persists" and gains["shuffled_over_pm"]["reliable"]:
        yield (
            f"The order of the trials matters. What survives the shuffle comes from "
            f"{_run(subject)}s that differ, or from states that last for much of one."
        )


def _states(subject: Row) -> Iterator[str]:
    states, unit = subject["states"], "presses" if _plays(subject) else "trials"
    for name in ("bias", "evidence"):
        state = states[name]
        parts = [f"In the HMM, the {name} state has {_value(state, 'share')} of the {unit}"]
        if "answer_share" in state:
            parts[0] += f" and {_value(state, 'answer_share')} of the answers"
        if lasts(subject) and state["stay"] is not None:
            parts.append(f"stays with probability {_value(state, 'stay')}")
            length = state["dwell"] and f"lasts {_value(state, 'dwell', 1)} {unit}"
            parts.append(f"and {length or 'is not left'}")
        yield f"{', '.join(parts)}."
    if lasts(subject) and states["persistence"] is not None:
        yield f"Being in a state adds {_value(states, 'persistence')} to its next probability."


def _leanings(bias: Row, evidence: Row) -> Iterator[str]:
    if None not in (bias.get("leaning"), evidence.get("leaning")):
        yield (
            f"Its own probabilities give the evidence a weight of {_value(bias, 'leaning')} on the "
            f"bias state's choices, and {_value(evidence, 'leaning')} on the evidence state's."
        )


def _probes(site: str, probes: Row, switches: bool) -> Iterator[str]:
    opening = f"At the {site} token" + ", for states that may not be real" * (not switches)
    if not (state := probes["state"]):
        yield f"{opening}, the posterior hardly varies, so there is no state to decode."
    elif state["low"] <= 0:
        yield f"{opening}, the state has R² {_r2(state)}, and is not shown to be decodable."
    else:
        place = f"best in layer {state['layer']}"
        yield f"{opening}, the state has R² {_r2(state)}, {place}: {_against(state)}."
    if probes["reading"] == "too few":
        games = several(min(probes["games"].values()), "game")
        yield f"To score h within each state there, too few choices can be matched: in {games}."
        return
    bias, evidence, choices = probes["bias"], probes["evidence"], probes["choices"]
    borrowed = number(probes["misassigned"] * max(evidence["r2"], 0))
    yield (
        f"There h has R² {_r2(evidence)} on {choices['evidence']:,} choices of the evidence state, "
        f"and {_r2(bias)} on {choices['bias']:,} of the bias state: {_against(bias)}. The gap is "
        f"{estimate(probes['gap'])}, and misassigned choices alone would give {borrowed}."
    ) + f" {_READINGS[probes['reading']]}" * switches


def _cautions(subject: Row) -> Iterator[str]:
    models = {name.upper(): subject["models"][name] for name in _NAMES}
    if subject.get("fitted_to", "choices") != "choices":
        yield "Its presses were not drawn from its probabilities, so new draws were fitted."
    if skipped := subject.get("skipped"):
        yield f"{several(skipped, 'trial number')} had no row; the chain goes straight on there."
    if rare := [name for name, model in models.items() if not model["settled"]]:
        yield f"Few starts reached the best fit of {' and '.join(rare)}, so there may be a better."
    if capped := [name for name, model in models.items() if model["parameters"].get("capped")]:
        yield (
            f"In {' and '.join(capped)} a κ is at its limit: some estimates hit their mark "
            "exactly, and the size of the log-likelihood then depends on that limit."
        )
    for name in ("PM", "HMM") if subject["switches"] and not _plays(subject) else ():
        prior, evidence = (models[name]["parameters"][f"kappa_{x}"] for x in ("prior", "evidence"))
        if prior < evidence:
            yield (
                f"In {name} the bias state is the more scattered (κ {number(prior, digits=1)} "
                f"against {number(evidence, digits=1)}), so it may hold guesses as well."
            )


def _plays(subject: Row) -> bool:
    return subject["data"] == "games"


def _run(subject: Row) -> str:
    return "game" if _plays(subject) else "run"


def _value(row: Row, name: str, digits: int = 2) -> str:
    """With its interval, whose upper end may be open."""
    low, high = row[f"{name}_interval"] or (None, None)
    if low is not None and high is None:
        return f"{number(row[name], digits=digits)} (at least {number(low, digits=digits)})"
    return number(row[name], low, high, digits=digits)


def _test(gain: Row) -> str:
    if gain["t"] is None:
        return ""
    p = "< 0.0001" if gain["p"] < 1e-4 else f"= {gain['p']:.2g}"
    return f"; t({gain['df']}) = {number(gain['t'])}, p {p}"


def _against(best: Row) -> str:
    return "; ".join(compare(best, x, _RIVALS) for x in _RIVALS if x in best)


def _r2(best: Row) -> str:
    return estimate(best, of="r2")


def _large(value: float) -> str:
    return f"{value:z,.1f}".replace("-", "−")
