"""What an edit, or reasoning, does to an agent: the same games, fitted before and after."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from beliefprobe.fitting.cognitive.fit import MAX_WIDTH, MIN_GAMES
from beliefprobe.fitting.cognitive.gate import weigh_evidence
from beliefprobe.fitting.cognitive.memories import Candidate
from beliefprobe.fitting.cognitive.result import Fit
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.models import own_choices, weight_name, weight_per_lag
from beliefprobe.fitting.likelihood.refits import Refitted, fit_and_refit
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.stats import Estimate, flatten, mean, means
from beliefprobe.stats.bootstrap import RESAMPLES, estimate, interval
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.history import MISSING
from beliefprobe.tasks.episodes import Episodes

_WEIGHTS = ("kappa_s", "kappa_f")
_PARAMETERS = (
    "identified",
    "beta",
    *_WEIGHTS,
    "omega_s",
    "omega_f",
    "evidence_gain",
    "floor",
    "memory",
)
_OBSTACLES = ("confounded", "misfit", "spurious", "shortfall", "beta_width")  # to an identified β


def parameters(fit: Fit) -> dict[str, Any]:
    return {
        key: x
        for key, x in fit.summary().items()
        if key.removesuffix("_interval") in _PARAMETERS or key.startswith(_OBSTACLES)
    }


def changes(before: Fit, after: Fit) -> dict[str, Any]:
    """After minus before. The two fits must share their seed, and so their resamples of games.

    β has no change unless both identify it. Nor has κ if only one does, as it weighs another h.
    The same holds if they have different memories.
    """
    old, new = before.refitted, after.refitted
    change = partial(_difference, old, new)
    comparable = set(_WEIGHTS) - {*old.unbounded, *new.unbounded}
    if (before.identified, before.kind) != (after.identified, after.kind):
        comparable.clear()
    elif before.identified:
        comparable.add("beta")
    comparable &= set(old.values)
    found = flatten(
        {
            name: estimate(*change(name)) if name in comparable else None
            for name in ("beta", *_WEIGHTS)
        }
    )
    for name in filter(old.values.__contains__, ("omega_s", "omega_f")):
        value, samples = change(name)
        found |= {name: value.tolist(), f"{name}_interval": interval(samples).tolist()}
    return found


@one_thread()
def leak_of_answers(
    history: History, game: Game, memory: Any, *, saturating: bool, seed: int, floor: float
) -> np.ndarray | None:
    """(1 + resample,): the β of that memory which best sums up the answers, whether or not a rival
    is better. None if they do not use the evidence, or leave β wide open."""
    choices = Choices.of(replace(history, sample_probs=history.one_hot(history.choices)), game)
    if not weigh_evidence(choices, choices.answers, floor=floor, seed=seed).passed:
        return None
    fit = Candidate(choices, memory, saturating=saturating).refitted(seed=seed, resamples=RESAMPLES)
    beta = fit.estimate("beta")
    return np.append(beta.value, fit.samples["beta"]) if beta.high - beta.low <= MAX_WIDTH else None


def success_change(before: History, after: History, *, seed: int) -> dict[str, Estimate | None]:
    """Of the final answers: `before`, `after` and their `change`. No answer is a wrong one."""
    old, new = ((x.answers[x.last] == x.biased).astype(float) for x in (before, after))
    known = (before.biased != MISSING).astype(float)
    totals = {"before": old, "after": new, "change": new - old}
    return means({name: (x, known) for name, x in totals.items()}, np.random.default_rng(seed))


@one_thread()
def lag_weights(
    before: History, after: History, game: Game, *, seed: int
) -> list[dict[str, Estimate]]:
    """By lag: the weight of that round's Δh in the answer, `before`, `after`, and its `change`.

    This kernel needs only choices. A habit of naming one's own presses is fitted beside it.
    """
    both = [Choices.of(history, game) for history in (before, after)]

    def fitted(choices: Choices) -> Refitted:
        terms = own_choices(choices.seen) + weight_per_lag(choices.seen)
        return fit_and_refit(
            [choices.answers], terms, choices.games, seed=seed, resamples=RESAMPLES
        )

    (old, new), found = map(fitted, both), []
    for lag, term in enumerate(weight_per_lag(both[0].seen)):
        if min(len(np.unique(x.answers.game[x.answers.state > lag])) for x in both) < MIN_GAMES:
            break
        name = weight_name(term.name, "answer")
        change = estimate(*_difference(old, new, name))
        if name in (*old.unbounded, *new.unbounded):
            change = Estimate(change.value, np.nan, np.nan)
        found.append({"before": old.estimate(name), "after": new.estimate(name), "change": change})
    return found


def _difference(old: Refitted, new: Refitted, name: str) -> tuple[Any, np.ndarray]:
    return np.subtract(new.values[name], old.values[name]), new.samples[name] - old.samples[name]


def logit_shift(
    before: Episodes, after: Episodes, along: np.ndarray, *, seed: int
) -> Estimate | None:
    """The mean change of the answers' logits along a unit vector whose entries sum to 0."""
    shifts = np.where(before.asked, _change(before, after) @ along, 0)
    return mean(shifts.sum(1), before.asked.sum(1), np.random.default_rng(seed))


def logit_distance(before: Episodes, after: Episodes, answers: np.ndarray) -> float | None:
    """The root mean square change of these answers' centred logits."""
    changed = _change(before, after)[answers]
    return float(np.sqrt(changed.var(-1).mean())) if len(changed) else None


def _change(before: Episodes, after: Episodes) -> np.ndarray:
    return np.log(after.answer_probs) - np.log(before.answer_probs)
