"""Two questions that the paper leaves open, each asked only of a phase that uses the evidence.

Do presses and answers forget alike? Does κ_s change with the round?
"""

from typing import Any

from beliefprobe.fitting.cognitive.gate import weigh_evidence
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.models import Model, beta_per_phase, kappa_by_round, own_choices
from beliefprobe.fitting.likelihood.refits import Refitted, fit_and_refit, leak_estimate
from beliefprobe.stats import Estimate, flatten

_NAMES = ("beta_s", "beta_f", "beta_f_minus_s", "kappa_s_start", "kappa_s_slope")


def extensions(
    choices: Choices, *, answers: bool, habit: bool, floor: float, seed: int, resamples: int
) -> dict[str, Any]:
    """`answers` says whether they have a leak to speak of. With `habit`, both phases allow for
    repeated presses, which would pass for a leak in one of them."""
    gate = weigh_evidence(choices, choices.presses, floor=floor, seed=seed)
    passed = zip(choices.phases, (gate.passed, answers), strict=True)
    usable = [phase for phase, ok in passed if ok]

    def fitted(model: Model) -> Refitted:
        terms = (own_choices(choices.seen) if habit else []) + model(choices.seen)
        return fit_and_refit(usable, terms, choices.games, seed=seed, resamples=resamples)

    found: dict[str, Estimate | None] = dict.fromkeys(_NAMES)
    if usable:
        apart = fitted(beta_per_phase)
        found |= {name: apart.estimate(name) for name in apart.leaks if name in found}
    if gate.passed and answers:
        gap, gaps = (x["beta_f"] - x["beta_s"] for x in (apart.values, apart.samples))
        found["beta_f_minus_s"] = leak_estimate(gap, gaps, limit=2)
    growing = fitted(kappa_by_round) if gate.passed else None
    if growing and not {"kappa_s", "slope_s"} & set(growing.unbounded):
        found["kappa_s_start"] = growing.estimate("kappa_s")
        found["kappa_s_slope"] = growing.estimate("slope_s")
    return flatten(found | {"press_evidence_gain": gate.gain}) | {"habit": habit}
