"""Does the agent use the outcomes at all? If it does not, β means nothing.

With κ = 0 the fitted β lands anywhere, often near ±1, and neither the size of κ nor a χ² test
tells such fits from real ones. So the evidence is added to the best rival that is blind to
outcomes, and must improve the prediction of the answers in games that the fit has not seen.
"""

import math
from dataclasses import dataclass

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.likelihood.choices import Choices, Phase
from beliefprobe.fitting.likelihood.held_out import HeldOut, hold_out
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import Term, cognitive, own_choices
from beliefprobe.stats import Estimate, mean
from beliefprobe.stats.folds import training_sets
from beliefprobe.tasks.buttons.history import GREEN, RED

# Nats per answer. Probabilities have no sampling noise, so without a floor the faint, accidental
# sensitivity of an untrained network would pass.
FLOOR = 0.005


@dataclass(frozen=True)
class Gate:
    rival: str  # the best model that is blind to outcomes
    gain: Estimate  # held-out nats per choice from adding the evidence to it
    floor: float
    shows_leak: bool  # whether any choice follows two rounds: one round has nothing to forget

    @property
    def passed(self) -> bool:
        return self.shows_leak and self.gain.low > self.floor


def check_floor(floor: float) -> None:
    if not 0 <= floor < np.inf:
        raise InputError(f"The floor must be a number, 0 or more, not {floor}.")


def weigh_evidence(choices: Choices, phase: Phase, *, floor: float, seed: int) -> Gate:
    """The answers decide whether β is identified; the presses, whether they have their own."""
    check_floor(floor)
    rng, seen = np.random.default_rng(seed), choices.seen
    # With few games the luck of one split shows, so the losses are averaged over several.
    training = training_sets(choices.games, rng, splits=min(5, math.ceil(1400 / choices.games)))

    def score(terms: list[Term], within: HeldOut | None = None) -> HeldOut:
        return hold_out(Logit([phase], terms), training, within)

    def best_of(scores: dict[str, HeldOut]) -> str:
        return min(scores, key=lambda name: scores[name].losses[0].sum())

    blind = {"bias only": [], "own choices": own_choices(seen)}
    rivals = {name: score(terms) for name, terms in blind.items()}
    base = best_of(rivals)
    full = score(blind[base] + cognitive(seen), rivals[base])
    # The mean evidence of a press is not zero, so Δh also tells which button was pressed. The full
    # model with its colours hidden takes that advantage away, whatever habit the agent has.
    colourless = Term("kappa", seen.showed(RED) + seen.showed(GREEN), "beta")
    rivals["colour-blind twin"] = score([*blind[base], colourless], rivals[base])

    best = best_of(rivals)
    gains = choices.by_game(phase, rivals[best].losses[0] - full.losses[0])
    gain = mean(gains, choices.by_game(phase), rng)
    assert gain is not None
    return Gate(best, gain, floor, shows_leak=bool(phase.state.max() > 1))
