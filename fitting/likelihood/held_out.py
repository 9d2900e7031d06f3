"""Score a model on games that its fit has not seen."""

from dataclasses import dataclass

import numpy as np

from beliefprobe.fitting.likelihood.logit import Logit


@dataclass(frozen=True)
class HeldOut:
    losses: list[np.ndarray]  # for each phase, (row,): the mean over the fits that left it out
    leaks: np.ndarray  # (fold, leak)
    x: np.ndarray  # (fold, parameter)


def hold_out(model: Logit, training: np.ndarray, within: HeldOut | None = None) -> HeldOut:
    """Each fold searches by itself: a leak picked on all the games would have seen the test.

    If the model extends the one scored as `within`, that one's leaks are not searched for again.
    """
    fits = model.fit_each(training, within.leaks if within else np.zeros((len(training), 0)))
    losses = [np.zeros(len(phase.game)) for phase in model.phases]
    for x, left_out in zip(fits, (1 - training) / (1 - training).sum(0), strict=True):
        for total, phase, loss in zip(losses, model.phases, model.losses(x), strict=True):
            total += loss * left_out[phase.game]
    return HeldOut(losses, fits[:, : len(model.leaks)], fits)
