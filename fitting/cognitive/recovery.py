"""Plant an agent, and see whether the fit and the comparison of rivals get it back."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefprobe.fitting.cognitive.fit import fit_agent
from beliefprobe.fitting.cognitive.rivals import compare
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.models import MAX_LAGS, MODELS, Strategy
from beliefprobe.tasks import Agent, Game, simulate

PARAMETERS = ("beta", "kappa_s", "kappa_f", "log_theta", "omega_s", "omega_f")
_KAPPA = {"kappa_s": 0.4, "kappa_f": 1.2}  # about those of the paper's people
_HABIT = {"repeat_decay": 0.4, "repeat_s": 1, "repeat_f": 1}
_HUMP = {f"lag_{i}": (0.4, 1, 1.4, 1)[i] if i < 4 else 0.4 for i in range(MAX_LAGS)}
# Each model with parameters at which it differs from the others. Near-twins are not told apart.
PLANTED: dict[str, dict[str, float]] = {
    "bias only": {},
    "own choices": _HABIT,
    "first only": {"first_s": 0.4, "first_f": 1.2},
    "last only": {"last_s": 0.4, "last_f": 1.2},
    "RED count": {"count_s": 0.4, "count_f": 1.2},
    "RED proportion": {"proportion_s": 1.2, "proportion_f": 3.6},
    "MAP with lapses": {"map_s": 1, "map_f": 3},
    "perfect memory": _KAPPA,
    "cognitive": {"beta": 0.3, **_KAPPA},
    "beta per phase": {"beta_s": 0.5, "beta_f": -0.1, **_KAPPA},
    "kappa by round": {"beta": 0.1, "kappa_s": 0, "slope_s": 0.1, "kappa_f": 1.2},
    "RED and GREEN weights": {
        "beta": 0.2,
        "red_s": 0.5,
        "green_s": -0.5,
        "red_f": 1.5,
        "green_f": -1,
    },
    "evidence and own choices": {"beta": 0.1, **_KAPPA, **_HABIT},
    "weight per lag": {
        f"{lag}_{x}": _KAPPA[f"kappa_{x}"] * w for lag, w in _HUMP.items() for x in "sf"
    },
}


def parameter_trial(
    agent: Agent, game: Game, *, games: int, forks: bool, seed: int
) -> dict[str, Any]:
    """Each parameter's truth, estimate and interval, from one simulated experiment."""
    history = simulate(agent, game, games=games, forks=forks, seed=seed).without_probabilities()
    fit, trial = fit_agent(history, game, seed=seed).summary(), {}
    for name in PARAMETERS:
        truth = np.array(getattr(agent, name))
        trial[f"{name}_true"] = (truth / truth.sum() if truth.ndim else truth).tolist()
        trial |= {name: fit[name], f"{name}_interval": fit[f"{name}_interval"]}
    return {"identified": fit["identified"], **trial}


def coverage(trials: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """Where β was identified: how often each interval held the truth, and the typical error."""
    found = {}
    for name in PARAMETERS:
        if used := [x for x in trials if x["identified"] and x[f"{name}_interval"]]:
            truth, value, ends = (
                np.array([x[name + key] for x in used]) for key in ("_true", "", "_interval")
            )
            covered = (ends[..., 0] <= truth) & (truth <= ends[..., 1])
            error = np.median(np.abs(value - truth))
            found[name] = {
                "trials": len(used),
                "coverage": float(covered.mean()),
                "median_error": float(error),
            }
    return found


def model_trial(name: str, game: Game, *, games: int, forks: bool, seed: int) -> str:
    """The model that is preferred for games played by the named one."""
    agent = Strategy(MODELS[name], {"log_theta": 3, **PLANTED[name]})
    history = simulate(agent, game, games=games, forks=forks, seed=seed).without_probabilities()
    return compare(Choices.of(history, game), seed=seed).preferred


def confusion(planted: Sequence[str], preferred: Sequence[str]) -> dict[str, dict[str, int]]:
    """Planted model -> preferred model -> how often."""
    pairs = Counter(zip(planted, preferred, strict=True))
    return {true: {name: pairs[true, name] for name in MODELS} for true in dict.fromkeys(planted)}
