"""How much each state of a fitted HMM is used, and how long it lasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefprobe.fitting.paired import jackknife
from beliefprobe.fitting.search import Peak
from beliefprobe.fitting.strategies import HiddenMarkov

STATES = ("bias", "evidence")
_USED = 1.0  # trials, or exits, that a state needs before anything is said of it


def dwelling(
    model: HiddenMarkov, x: np.ndarray, folds: Sequence[Peak], training: np.ndarray
) -> dict[str, Any]:
    """Each state's `share` of the trials, the rate at which it `stay`s, and its `dwell` in trials.

    A state that is merely common also stays. So `persistence` is how much more probable the
    evidence state is after itself than after the bias state, on the same inputs.
    """
    values, visits = _rates(model, x, np.ones(training.shape[1]))
    without = [
        _rates(model, fold.x, counts)[0] for fold, counts in zip(folds, training, strict=True)
    ]
    reach = jackknife(np.array(without)) if without else None

    def entry(name: str, i: int, *, known: bool = True, lowest: int = 0) -> dict[str, Any]:
        ends = (
            None if reach is None else (values[i] + [-reach[i], reach[i]]).clip(lowest, 1).tolist()
        )
        return {
            name: float(values[i]) if known else None,
            f"{name}_interval": ends if known else None,
        }

    states = {}
    for i, name in enumerate(STATES):
        state = entry("share", i) | entry("stay", 2 + i, known=visits[i] >= _USED)
        ends = (
            state["stay_interval"] if (left := visits[i] * (1 - values[2 + i]) >= _USED) else None
        )
        states[name] = state | {
            "dwell": _dwell(state["stay"]) if left else None,
            "dwell_interval": ends and list(map(_dwell, ends)),
        }
    return states | entry("persistence", 4, known=visits.min() >= _USED, lowest=-1)


def _rates(model: HiddenMarkov, x: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both shares, both rates of staying, and the persistence. Then the moves from each state."""
    chain, found = model.trials.chain, model.smooth(x)
    weights = counts[chain.run]
    share, moves = np.average(found.evidence, weights=weights), weights.copy()
    moves[chain.starts] = moves[len(chain.trunk) :] = 0
    visits = found.before @ moves
    stays = (found.before * [1 - found.observed[0], found.observed[1]]) @ moves
    persistence = (found.expected[1] - found.expected[0]) @ moves / max(moves.sum(), 1)
    return np.array([1 - share, share, *stays / visits.clip(min=1e-12), persistence]).clip(
        -1, 1
    ), visits


def _dwell(stay: float) -> float | None:
    """None stands for no end."""
    return 1 / (1 - stay) if stay < 1 else None
