import numpy as np
import pytest
import switchers
from planted import Planted

from beliefprobe.experiments.latents import Latents
from beliefprobe.experiments.states import by_state
from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.tasks import Agent, Game
from beliefprobe.tasks.buttons.task import Buttons

GAME = Game(min_rounds=6, max_rounds=8)
HISTORY, _ = switchers.games("mixing", seed=0, games=400, game=GAME)
LATENTS = Latents(Remembered(Buttons(GAME), Agent(0.1, 1, 1)), HISTORY, "answer")
SIGNAL = Planted("accumulator", HISTORY, GAME, beta=0.1, noise=0, d_model=16)(HISTORY)


def probed(posterior, left, *, noise=1.0, mark=0.0):
    """The states are drawn from the posterior. In the bias state, so much of h is `left`."""
    rng = np.random.default_rng(0)
    state = (rng.random(len(posterior)) < posterior)[:, None]
    layer = np.where(state, 1, left) * SIGNAL + rng.normal(0, noise, SIGNAL.shape) + mark * state
    return by_state(LATENTS, [layer], posterior, seed=0)[0]


@pytest.mark.parametrize(("left", "reading"), [(1, "unused"), (0.7, "weaker"), (0, "not found")])
def test_a_belief_that_is_absent_is_told_from_one_that_is_unused(left, reading):
    found = probed(np.random.default_rng(1).choice([0.19, 0.5, 0.81], len(SIGNAL)), left)
    assert found["reading"] == reading
    assert found["misassigned"] == pytest.approx(0.19)


def test_lapsing_where_h_is_small_does_not_look_like_a_weaker_belief():
    size = np.linalg.norm(LATENTS.values["h"], axis=1)
    strong = np.random.default_rng(1).random(len(size)) < np.where(size > np.median(size), 0.9, 0.1)
    assert probed(0.02 + 0.96 * strong, 1, noise=1.5)["reading"] == "unused"


def test_a_planted_state_is_decoded_and_one_that_only_follows_h_is_not():
    posterior = np.random.default_rng(1).choice([0.02, 0.98], len(SIGNAL))
    assert probed(posterior, 1, mark=3)["state"]["gain_belief_low"] > 0.5
    assert probed(posterior, 1)["state"]["low"] < 0
    assert probed(LATENTS.values["p"][:, 0], 1)["state"]["gain_belief_high"] < 0


def test_a_state_that_is_never_used_is_not_probed():
    found = probed(np.ones(len(SIGNAL)), 1)
    assert (found["state"], found["bias"], found["reading"]) == (None, None, "too few")
