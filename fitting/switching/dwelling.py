"""How much each state of a fitted HMM is used, and how long it lasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefprobe.fitting.switching.search import Peak
from beliefprobe.fitting.switching.strategies import HiddenMarkov
from beliefprobe.stats import jackknife

STATES = ("bias", "evidence")
_USED = 1.0  # trials, or exits, that a state needs before anything is said of it


def dwelling(
    model: HiddenMarkov, x: np.ndarray, folds: Sequence[Peak], training: np.ndarray
) -> dict[str, Any]:
    """Each state's `share` of the trunk, the rate at which it `stay`s, and its `dwell` in trials.

    A state that is merely common also stays. So `persistence` is how much more probable the
    evidence state is after itself than after the bias state, on the same inputs.
    """
    rates, visits = _rates(model, x, np.ones(training.shape[1]))
    without = [
        _rates(model, fold.x, counts)[0] for fold, counts in zip(folds, training, strict=True)
    ]

    def entry(name: str, *state: int, known: bool = True, lowest: int = 0) -> dict[str, Any]:
        value, ends = float(rates[name][state]), None
        if without and known:
            _, low, high = jackknife(np.array([each[name][state] for each in (rates, *without)]))
            ends = np.clip([low, high], lowest, 1).tolist()
        return {name: value if known else None, f"{name}_interval": ends}

    states = {}
    for i, name in enumerate(STATES):
        state = states[name] = entry("share", i) | entry("stay", i, known=visits[i] >= _USED)
        state |= entry("answer_share", i) if "answer_share" in rates else {}
        state |= {"dwell": None, "dwell_interval": None}
        if visits[i] * (1 - rates["stay"][i]) >= _USED:
            ends = state["stay_interval"]
            state |= {
                "dwell": _dwell(state["stay"]),
                "dwell_interval": ends and [*map(_dwell, ends)],
            }
    return states | entry("persistence", known=visits.min() >= _USED, lowest=-1)


def _rates(
    model: HiddenMarkov, x: np.ndarray, counts: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """By name, each (state,) but the persistence. Then the trunk's moves from each state."""
    chain, found = model.trials.chain, model.smooth(x)
    weights, rates = counts[chain.run], {}
    for name, part in zip(("share", "answer_share"), chain.parts, strict=True):
        if weights[part].any():
            share = np.average(found.evidence[part], weights=weights[part])
            rates[name] = np.clip([1 - share, share], 0, 1)
    weights[chain.starts] = weights[chain.parts[1]] = 0
    visits = found.before @ weights
    stays = (found.before * [1 - found.observed[0], found.observed[1]]) @ weights
    rates["stay"] = (stays / visits.clip(min=1e-12)).clip(0, 1)
    rates["persistence"] = (found.expected[1] - found.expected[0]) @ weights / max(weights.sum(), 1)
    return rates, visits


def _dwell(stay: float) -> float | None:
    """None stands for no end."""
    return 1 / (1 - stay) if stay < 1 else None
