import pytest

from beliefprobe.errors import InputError
from beliefprobe.fitting import describe, fit_agent
from beliefprobe.fitting.switching.players import switching_in_games
from beliefprobe.tasks import Game, simulate
from beliefprobe.tasks.buttons.samplers import Random

GAME = Game(max_rounds=3)
HISTORY = simulate(Random(), GAME, games=12)


@pytest.mark.parametrize("fit", [fit_agent, switching_in_games])
def test_a_negative_seed_is_refused(fit):
    with pytest.raises(InputError, match="seed must be 0 or more"):
        fit(HISTORY, GAME, seed=-1)


def test_an_unknown_example_is_refused():
    with pytest.raises(InputError, match="no game 'x'"):
        describe(HISTORY, GAME, resamples=5, example="x")
