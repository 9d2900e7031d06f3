"""Does the agent use the outcomes at all? If it does not, β means nothing.

With κ = 0 the fitted β lands anywhere, often near ±1, and neither the size of κ nor a χ² test
tells such fits from real ones. So the evidence is added to the best rival that is blind to
outcomes, and must improve the prediction of the answers in games that the fit has not seen.
"""

from dataclasses import dataclass

import numpy as np

from beliefprobe.fitting.logit import Logit, Phase
from beliefprobe.fitting.resampling import Estimate, mean
from beliefprobe.tasks.cognition import evidence
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import MISSING, History

# Nats per answer. Probabilities have no sampling noise, so without a floor the faint, accidental
# sensitivity of an untrained network would pass.
FLOOR = 0.005
FOLDS = 5


@dataclass(frozen=True)
class Gate:
    rival: str  # the best model that is blind to outcomes
    gain: Estimate  # held-out nats per answer from adding the evidence to it
    floor: float

    @property
    def passed(self) -> bool:
        return self.gain.low > self.floor


def weigh_evidence(
    history: History, game: Game, answers: Phase, *, floor: float, rng: np.random.Generator
) -> Gate:
    games = len(history.games)
    fold = rng.permutation(games) % FOLDS
    training = [(fold != k).astype(float) for k in range(FOLDS)]

    def held_out(model: Logit, fits: list[np.ndarray]) -> np.ndarray:
        return np.choose(fold, [model.losses(x, 0, games) for x in fits])

    rivals = {"bias only": [], "own choices": [history.one_hot(history.choices)]}
    models = {name: Logit([answers], inputs) for name, inputs in rivals.items()}
    fits = {name: [model.fit(counts) for counts in training] for name, model in models.items()}
    losses = {name: held_out(models[name], fits[name]) for name in rivals}
    best = min(rivals, key=lambda name: losses[name].sum())

    full = Logit([answers], [*rivals[best], _surprise(history, game)])
    starts = [models[best].leaks(x).tolist() for x in fits[best]]
    refits = [full.fit(counts, leaks=s) for counts, s in zip(training, starts, strict=True)]
    gain = losses[best] - held_out(full, refits)
    estimate = mean(gain, np.bincount(answers.game, minlength=games), rng)
    assert estimate is not None
    return Gate(best, estimate, floor)


def _surprise(history: History, game: Game) -> np.ndarray:
    """The evidence less its mean, on the pressed button.

    The mean evidence of a press is not zero, so raw Δh would also say which button was pressed,
    and could win for an agent with a habit that no rival captures.
    """
    shown = history.outcomes != MISSING
    delta = evidence(game, history.outcomes)
    centred = shown * (delta - delta.sum() / max(shown.sum(), 1))
    return centred[..., None] * history.one_hot(history.choices)
