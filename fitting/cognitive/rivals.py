"""Which account predicts the agent best, on games that it was not fitted to?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefprobe.fitting.cognitive.gate import FLOOR
from beliefprobe.fitting.cognitive.memories import Candidate
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.held_out import hold_out
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import COGNITIVE, FITTED_MEMORY, MODELS, Model, Term
from beliefprobe.fitting.likelihood.refits import refit
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.stats import Estimate, flatten, means
from beliefprobe.stats.folds import training_sets
from beliefprobe.tasks.buttons.memories import SHAPES


@dataclass(frozen=True)
class Rival:
    """All but `adequate` and `parameters` are in nats per choice."""

    parameters: int
    adequate: bool  # whether it predicts about as well as the best
    train_nll: Estimate | None  # of presses and final answers, as in the paper's Table 2
    test_nll: Estimate | None
    gain: Estimate | None  # held out, over the cognitive model: of all choices, forks included
    press_gain: Estimate | None
    answer_gain: Estimate | None

    def summary(self) -> dict[str, Any]:
        fields = dict(vars(self))
        return {name: fields.pop(name) for name in ("parameters", "adequate")} | flatten(fields)


@dataclass(frozen=True)
class Comparison:
    rivals: dict[str, Rival]
    preferred: str  # the adequate model with the fewest parameters
    x: np.ndarray  # its parameters, fitted to all the games


@one_thread()
def compare(
    choices: Choices, *, floor: float = FLOOR, seed: int = 0, memory: Candidate | None = None
) -> Comparison:
    """A model that contains the true one often scores best by luck, so the simplest is preferred.

    A model is inadequate if it is reliably worse than the best, and by more than the floor in its
    presses or in its answers. Another `memory` than the paper's joins them as it was fitted.
    """
    rng = np.random.default_rng(seed)
    training = training_sets(choices.games, rng)
    scores = {name: _score(choices, MODELS[name], training) for name in MODELS}
    if memory:
        held = _score(choices, lambda _: [Term("kappa", memory.fitted_states)], training)
        scores[FITTED_MEMORY] = replace(
            held, parameters=held.parameters + 1 + (memory.name in SHAPES)
        )
    best = min(scores.values(), key=lambda score: score.held_out.sum())

    rows = choices.by_phase()
    real = _without_forks(choices, [np.ones(len(phase.game)) for phase in choices.phases])
    quantities: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]] = {}
    for name, score in scores.items():
        gain = scores[COGNITIVE].held_out - score.held_out
        quantities |= {
            (name, "train_nll"): (score.train_nll, real),
            (name, "test_nll"): (score.test_nll, real),
            (name, "gain"): (gain.sum(0), rows.sum(0)),
            (name, "press_gain"): (gain[0], rows[0]),
            (name, "answer_gain"): (gain[1], rows[1]),
            (name, "excess"): ((score.held_out - best.held_out).sum(0), rows.sum(0)),
        }
    estimates, rivals = means(quantities, rng), {}
    for name, score in scores.items():
        own = {key: value for (model, key), value in estimates.items() if model == name}
        excess, by_phase = own.pop("excess"), (score.held_out - best.held_out).sum(1) / rows.sum(1)
        beaten = excess and excess.low > 0 and by_phase.max() > floor
        rivals[name] = Rival(score.parameters, not beaten, **own)

    adequate = [name for name, rival in rivals.items() if rival.adequate]
    preferred = min(adequate, key=lambda x: (scores[x].parameters, scores[x].held_out.sum()))
    return Comparison(rivals, preferred, scores[preferred].x)


def preferred_weights(
    choices: Choices, comparison: Comparison, *, seed: int, resamples: int
) -> dict[str, Any]:
    """The leaks and weights of the preferred model's own terms, with their intervals."""
    model = Logit.of(choices, MODELS[comparison.preferred])
    found = refit(model, comparison.x, choices.games, seed=seed, resamples=resamples)
    shared = ("omega_s", "omega_f", "log_theta")
    return flatten({name: found.estimate(name) for name in found.values if name not in shared})


@dataclass(frozen=True)
class _Score:
    parameters: int
    x: np.ndarray
    held_out: np.ndarray  # (phase, game): summed losses
    train_nll: np.ndarray  # (game,): summed losses without the forks
    test_nll: np.ndarray


def _score(choices: Choices, terms: Model, training: np.ndarray) -> _Score:
    model = Logit.of(choices, terms)
    # A last fit to all the games leaves none out, and so adds nothing to the held-out losses.
    held_out = hold_out(model, np.vstack([training, np.ones(choices.games)]))
    losses, x = held_out.losses, held_out.x[-1]
    return _Score(
        model.free_parameters,
        x,
        held_out=choices.by_phase(losses),
        train_nll=_without_forks(choices, model.losses(x)),
        test_nll=_without_forks(choices, losses),
    )


def _without_forks(choices: Choices, values: list[np.ndarray]) -> np.ndarray:
    phases = zip(choices.phases, values, strict=True)
    return choices.by_phase(rows * ~phase.fork for phase, rows in phases).sum(0)
