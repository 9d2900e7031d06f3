"""Arrays that a probe cannot use are an InputError that names the cause."""

import numpy as np
import pytest

from beliefprobe import probes
from beliefprobe.errors import InputError

X = np.random.default_rng(0).normal(size=(40, 2, 3))
LAYER, Y, GAMES, ROUNDS = X[:, 0], X[:, 0, 0], np.arange(40), np.full(40, 3)
ATTENTION = [(np.ones((40, 2, 4)), np.ones((40, 4)))]


def fitted(kind=probes.Probe):
    return kind().fit(LAYER, Y > 0, GAMES, ROUNDS)


FAULTS = {
    "y is not an array of numbers": lambda: probes.sweep(X, ["a"] * 40, GAMES),
    "groups needs one label": lambda: probes.sweep(X, Y, [[0], [1, 2]]),
    "inconsistent numbers of samples": lambda: probes.Probe().fit(LAYER, Y[1:]),
    "Unknown label type": lambda: probes.Classifier().fit(LAYER, Y),
    "expecting 3 features": lambda: fitted().predict(LAYER[:, 1:], 3),
    "rounds needs one label": lambda: fitted().predict(LAYER, [3, 3]),
    "y has 3 columns, not 1": lambda: fitted().score(LAYER, LAYER, 3),
    "y has shape": lambda: fitted(probes.Classifier).score(LAYER, Y[1:], 3),
    "must both be": lambda: probes.twin_slope(LAYER, LAYER[1:]),
    "inputs must be": lambda: probes.Encoder(LAYER, GAMES, ROUNDS),
    "up to the last round": lambda: probes.Encoder(X, GAMES, ROUNDS),
    "Layer 0 must be": lambda: probes.privilege(ATTENTION, ROUNDS[1:], GAMES[1:]),
    "each of the 40 rows": lambda: probes.privilege(ATTENTION, ROUNDS, GAMES[1:]),
    "0 or more, not -1": lambda: probes.sweep(X, Y, GAMES, seed=-1),
    "0 or more, not -2": lambda: probes.Encoder(X, GAMES, ROUNDS - 1, seed=-2),
    "0 or more, not -3": lambda: probes.privilege(ATTENTION, ROUNDS, GAMES, seed=-3),
    "0 or more, not -4": lambda: probes.twin_slope(LAYER, LAYER, seed=-4),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_cause_is_named(cause):
    with pytest.raises(InputError, match=cause):
        FAULTS[cause]()
