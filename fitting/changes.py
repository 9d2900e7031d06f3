"""What an intervention does to an agent: the same games, fitted before and after."""

from typing import Any

import numpy as np

from beliefprobe.fitting.cognitive import Fit
from beliefprobe.fitting.resampling import Estimate, estimate, flatten, interval, mean
from beliefprobe.tasks.history import History

_WEIGHTS = ("kappa_s", "kappa_f")


def parameters(fit: Fit) -> dict[str, Any]:
    wanted = ("identified", "beta", *_WEIGHTS, "omega_s", "omega_f", "evidence_gain", "floor")
    return {key: x for key, x in fit.summary().items() if key.removesuffix("_interval") in wanted}


def changes(before: Fit, after: Fit) -> dict[str, Any]:
    """After minus before. The two fits must share their seed, and so their resamples of games.

    β has no change unless both identify it. Nor has κ if only one does, as it weighs another h.
    """
    old, new = before.refitted, after.refitted

    def change(name: str) -> tuple[Any, np.ndarray]:
        return np.subtract(new.values[name], old.values[name]), new.samples[name] - old.samples[
            name
        ]

    comparable = set(_WEIGHTS) - {*old.unbounded, *new.unbounded}
    if before.identified != after.identified:
        comparable.clear()
    elif before.identified:
        comparable.add("beta")
    found = flatten(
        {
            name: estimate(*change(name)) if name in comparable else None
            for name in ("beta", *_WEIGHTS)
        }
    )
    for name in ("omega_s", "omega_f"):
        value, samples = change(name)
        found |= {name: value.tolist(), f"{name}_interval": interval(samples).tolist()}
    return found


def logit_shift(
    before: History, after: History, along: np.ndarray, *, seed: int
) -> Estimate | None:
    """The mean change of the answers' logits along a unit vector whose entries sum to 0."""
    shifts = np.where(before.asked, _change(before, after) @ along, 0)
    return mean(shifts.sum(1), before.asked.sum(1), np.random.default_rng(seed))


def logit_distance(before: History, after: History, answers: np.ndarray) -> float | None:
    """The root mean square change of these answers' centred logits."""
    changed = _change(before, after)[answers]
    return float(np.sqrt(changed.var(-1).mean())) if len(changed) else None


def _change(before: History, after: History) -> np.ndarray:
    return np.log(after.answer_probs) - np.log(before.answer_probs)
