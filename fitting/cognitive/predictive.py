"""Posterior predictive checks: does the fitted agent play as the real one did? (Figs. 7 and 9.)

Each replicate takes the parameters of one bootstrap refit, and plays games as long and as occluded
as the real ones. None of these statistics is fitted directly.
"""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from beliefprobe.fitting.cognitive.performance import tallies
from beliefprobe.fitting.cognitive.result import Fit
from beliefprobe.stats import stream
from beliefprobe.stats.student import averages_zero
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import Seen, before
from beliefprobe.tasks.buttons.simulation import play_out, redeal

REPLICATES = 30
_METRICS = ("success", "sampling_loss", "inference_loss", "invalid", "invalid_answer", "repeats")


def predictive_checks(history: History, game: Game, fit: Fit, *, seed: int) -> dict[str, Any]:
    rng, optimum = (
        stream(seed, "predictive checks"),
        fit.performance.optimum if fit.performance else None,
    )
    replicates = []
    for i in range(min(REPLICATES, len(fit.refitted.samples["beta"]))):
        drawn = {name: samples[i].tolist() for name, samples in fit.refitted.samples.items()}
        played = play_out(fit.agent_with(drawn), game, redeal(history, game, rng), forks=False)
        replicates.append(_statistics(played, game, optimum))
    observed = _statistics(history, game, optimum)
    predicted = {name: np.array([x[name] for x in replicates]) for name in observed}
    return {
        "sampled": fit.fitted_to == "choices" or sampled(history),
        "checks": {
            name: _check(float(observed[name]), predicted[name])
            for name in (*_METRICS, "belief_in_press", "belief_in_answer")
            if np.isfinite([observed[name], *predicted[name]]).all()
        },
        **{
            name: {
                "observed": _listed(observed[name]),
                "predicted": _listed(predicted[name].mean(0)),
            }
            for name in ("press_shares", "answer_shares", "press_curves", "answer_curves")
        },
    }


def sampled(history: History) -> bool:
    """Whether the presses can have been drawn from their probabilities, as the replicates' are."""
    rows = (history.choices >= 0) & (history.sample_probs.sum(-1) > 0)
    probs = history.sample_probs[rows] / history.sample_probs[rows].sum(1, keepdims=True)
    return averages_zero(np.vecdot(probs, history.one_hot(history.choices[rows]) - probs))


def _check(observed: float, replicates: np.ndarray) -> dict[str, Any]:
    """The range in which one more replicate would fall, 95% of the time."""
    n, centre = len(replicates), float(replicates.mean())
    reach = float(stdtrit(n - 1, 0.975) * replicates.std(ddof=1) * np.sqrt(1 + 1 / n))
    return {
        "observed": observed,
        "predicted": centre,
        "predicted_interval": [centre - reach, centre + reach],
        "reproduced": abs(observed - centre) <= reach + 1e-3,  # Finer than that is never printed.
    }


def _statistics(history: History, game: Game, optimum: np.ndarray | None) -> dict[str, np.ndarray]:
    """NaN where there is nothing to average. A curve is (N, round)."""
    seen, counted = Seen.of(history, game), tallies(history, game, optimum)
    answer = history.one_hot(history.answers[history.last])
    # The Bayesian posterior of the button that was pressed, before; and of the final answer, after.
    prior = before(seen.posterior - 1 / game.buttons) + 1 / game.buttons
    in_press = np.vecdot(prior, seen.pressed)
    in_answer = np.vecdot(seen.posterior, answer[:, None])
    pressed, answered = history.choices >= 0, history.played & answer.any(1, keepdims=True)
    of_length = (history.rounds == np.arange(1, history.rounds.max() + 1)[:, None]).astype(float)
    with np.errstate(invalid="ignore"):
        return {name: counted[name][0].sum() / counted[name][1].sum() for name in _METRICS} | {
            "belief_in_press": in_press.sum() / pressed.sum(),
            "belief_in_answer": in_answer[history.last].sum() / answer.sum(),
            "press_shares": seen.pressed.sum((0, 1)) / pressed.sum(),
            "answer_shares": answer.sum(0) / answer.sum(),
            "press_curves": (of_length @ in_press) / (of_length @ pressed),
            "answer_curves": (of_length @ (in_answer * answered)) / (of_length @ answered),
        }


def _listed(values: np.ndarray) -> list[Any]:
    return np.where(np.isnan(values), np.array(None), values.round(5)).tolist()
