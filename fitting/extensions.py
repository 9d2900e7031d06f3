"""Two questions that the paper leaves open, each asked only of a phase that uses the evidence.

Do presses and answers forget alike? Does κ_s change with the round?
"""

from typing import Any

import numpy as np

from beliefprobe.fitting.choices import Choices, Phase
from beliefprobe.fitting.cognitive import Fit
from beliefprobe.fitting.gate import weigh_evidence
from beliefprobe.fitting.logit import Logit
from beliefprobe.fitting.models import Model, beta_per_phase, kappa_by_round
from beliefprobe.fitting.resampling import Estimate, estimate, flatten, leak_estimate, refit

_NAMES = ("beta_s", "beta_f", "beta_f_minus_s", "kappa_s_start", "kappa_s_slope")


def extensions(choices: Choices, fit: Fit, *, seed: int, resamples: int) -> dict[str, Any]:
    gate = weigh_evidence(choices, choices.presses, floor=fit.gate.floor, seed=seed)
    passed = zip(choices.phases, (gate.passed, fit.identified), strict=True)
    usable = [phase for phase, ok in passed if ok]

    def fitted(model: Model, phases: list[Phase]) -> dict[str, tuple[Any, np.ndarray]]:
        logit = Logit(phases, model(choices.seen))
        best = logit.fit(np.ones(choices.games))
        samples = refit(logit, best, choices.games, seed=seed, resamples=resamples)
        return {name: (value, samples[name]) for name, value in logit.parameters(best).items()}

    found: dict[str, Estimate | None] = dict.fromkeys(_NAMES)
    apart = fitted(beta_per_phase, usable) if usable else {}
    found |= {name: leak_estimate(*apart[name]) for name in ("beta_s", "beta_f") if name in apart}
    if found["beta_s"] and found["beta_f"]:
        (f, f_samples), (s, s_samples) = apart["beta_f"], apart["beta_s"]
        found["beta_f_minus_s"] = leak_estimate(f - s, f_samples - s_samples, limit=2)
    if found["beta_s"]:
        growing = fitted(kappa_by_round, usable)
        found["kappa_s_start"] = estimate(*growing["kappa_s"])
        found["kappa_s_slope"] = estimate(*growing["slope_s"])
    return flatten(found | {"press_evidence_gain": gate.gain})
