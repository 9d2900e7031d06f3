"""A task of one's own, as a user would write it."""

import numpy as np

from beliefprobe.tasks import SequenceTask


class Coin(SequenceTask):
    symbols = (" A", " B")
    cue = "?"
    decay: float = 0.7

    def sample(self, rng, rounds):
        return rng.random(rounds) < rng.random()

    def latents(self, seen):
        lags = np.subtract.outer(*[np.arange(seen.shape[1])] * 2)
        return {
            "h": (2 * seen - 1) @ np.tril(self.decay ** np.abs(lags)).T,
            "total": seen.cumsum(1),
        }

    def predict(self, seen):
        second = 1 / (1 + np.exp(-self.latents(seen)["h"]))
        return np.dstack([1 - second, second])
