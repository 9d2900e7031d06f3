from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from beliefprobe.errors import InputError
from beliefprobe.tasks import Game, Log, Prompt, from_table, load_agent, simulate, to_table
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import RED
from beliefprobe.tasks.buttons.samplers import Random
from beliefprobe.tasks.catalogue import load_task

GAME = Game(hazard=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_the_observer_equals_a_sum_over_every_path_of_the_bias(seed):
    hazard = np.random.default_rng(seed).uniform(0, 0.5)
    game = Game(buttons=3, min_rounds=5, max_rounds=5, hazard=hazard)
    history, expected = simulate(Random(), game, games=1, seed=seed), np.zeros(3)
    for path in map(np.array, product(range(3), repeat=5)):
        red = np.where(path == history.choices[0], game.biased_rate, game.fair_rate)
        moves = np.where(path[1:] == path[:-1], 1 - hazard, hazard / 2)
        expected[path[-1]] += (
            moves.prod() * np.where(history.outcomes[0] == RED, red, 1 - red).prod()
        )
    seen = Seen.of(history, game)
    assert_allclose([seen.posterior[0, -1], seen.belief()[0]], [expected / expected.sum()] * 2)


def test_the_bias_moves_at_its_rate_to_any_other_button_and_the_colours_follow():
    dealt = deal(GAME, range(4000), seed=0)
    steps = np.diff(dealt.biased_at) % 4
    assert_allclose(np.bincount(steps.ravel()) / steps.size, [0.8, *[0.2 / 3] * 3], atol=0.005)
    biased = dealt.biased_at[..., None] == np.arange(4)
    assert_allclose([dealt.red[biased].mean(), dealt.red[~biased].mean()], [0.9, 0.5], atol=0.005)
    assert_array_equal(dealt.biased_at[:, 0], deal(Game(), range(4000), seed=0).biased_at[:, -1])


def test_a_table_keeps_each_rounds_bias_and_needs_the_setting():
    history = simulate(Random(), GAME, games=30)
    table = to_table(history, GAME, agent="random")
    [read] = from_table(table.sample(frac=1, random_state=0), GAME).values()
    assert_array_equal(read.biased_at[read.played], history.biased_at[history.played])
    assert (read.biased != read.biased_at[:, 0]).any()
    with pytest.raises(InputError, match="give the setting hazard"):
        from_table(table, Game())


@pytest.mark.parametrize(
    ("task", "name"), [*product(["buttons"], Prompt.names()), ("watch", "told")]
)
def test_rules_tell_of_the_hazard(task, name):
    moving, still = (load_task(task, x, name).prompt for x in (GAME, Game()))
    assert "$hazard_percent" in moving.rules and "hazard" not in still.rules
    with pytest.raises(InputError, match=r"must contain \$hazard_percent"):
        load_task(task, GAME, still)
    assert load_task("watch", GAME).prompt == Log()


def test_the_best_sampler_is_refused():
    with pytest.raises(InputError, match="hazard=0"):
        load_agent("optimal", GAME)
