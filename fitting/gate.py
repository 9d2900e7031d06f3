"""Does the agent use the outcomes at all? If it does not, β means nothing.

With κ = 0 the fitted β lands anywhere, often near ±1, and neither the size of κ nor a χ² test
tells such fits from real ones. So the evidence is added to the best rival that is blind to
outcomes, and must improve the prediction of the answers in games that the fit has not seen.
"""

import math
from dataclasses import dataclass

import numpy as np

from beliefprobe.fitting.logit import Logit, Phase
from beliefprobe.fitting.resampling import Estimate, mean
from beliefprobe.tasks.cognition import increments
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


@dataclass(frozen=True)
class _Scored:
    """A model of the answers, fitted once for each fold."""

    inputs: list[np.ndarray]
    leaks: list[list[float]]  # by fold
    losses: np.ndarray  # (game,), each from the fit that did not see it


def weigh_evidence(
    history: History, game: Game, answers: Phase, *, floor: float, rng: np.random.Generator
) -> Gate:
    games = len(history.games)
    # With few games the luck of one split shows, so the losses are averaged over several.
    splits = np.array(
        [rng.permutation(games) % FOLDS for _ in range(min(5, math.ceil(1400 / games)))]
    )
    training = (splits[:, None] != np.arange(FOLDS)[:, None]).reshape(-1, games).astype(float)

    def score(inputs: list[np.ndarray], leaks: list[list[float]]) -> _Scored:
        model = Logit([answers], inputs)
        fits = [
            model.fit(counts, leaks=start) for counts, start in zip(training, leaks, strict=True)
        ]
        losses = np.array([model.losses(x, 0, games) for x in fits])
        held_out = (losses * (1 - training)).sum(0) / len(splits)
        return _Scored(inputs, [model.leaks(x).tolist() for x in fits], held_out)

    def extend(model: _Scored, trace: np.ndarray) -> _Scored:
        return score([*model.inputs, trace], model.leaks)

    pressed = history.one_hot(history.choices)
    rivals = {"bias only": score([], [[]] * len(training))}
    rivals["own choices"] = extend(rivals["bias only"], pressed)
    base = min(rivals.values(), key=lambda rival: rival.losses.sum())
    full = extend(base, increments(game, history.choices, history.outcomes))
    # The mean evidence of a press is not zero, so Δh also tells which button was pressed. The full
    # model with its colours hidden takes that advantage away, whatever habit the agent has.
    rivals["colour-blind twin"] = extend(base, pressed * (history.outcomes != MISSING)[..., None])

    best = min(rivals, key=lambda name: rivals[name].losses.sum())
    gain = mean(rivals[best].losses - full.losses, np.bincount(answers.game, minlength=games), rng)
    assert gain is not None
    return Gate(best, gain, floor)
