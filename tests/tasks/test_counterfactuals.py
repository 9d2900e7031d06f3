from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from beliefprobe.errors import InputError
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons import counterfactuals as what_if
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.history import MISSING, OTHER
from beliefprobe.tasks.buttons.samplers import Random
from beliefprobe.tasks.buttons.simulation import play_out
from beliefprobe.tasks.episodes import flip_places

GAME = Game()


@pytest.fixture(params=range(3))
def history(request):
    return simulate(Agent(0.3, 1, 1, log_theta=1), GAME, games=60, seed=request.param)


def test_a_replay_shows_any_player_the_same_games(history):
    again = play_out(Random(), GAME, what_if.replayed(history, GAME, seed=9), forks=True)
    assert what_if.digest(again) == what_if.digest(history)
    assert_array_equal(again.outcomes, history.outcomes)
    assert (again.answers != history.answers).any()


def test_twins_differ_in_the_order_of_their_colours_alone(history):
    twins = what_if.order_twins(history)
    real = history.take(twins.games)
    assert 10 < len(twins.games) < 60
    assert_array_equal(twins.choices, real.choices)
    assert_array_equal(twins.outcomes[twins.last], real.outcomes[real.last])
    assert_array_equal(Seen.of(twins, GAME).counts(), Seen.of(real, GAME).counts())
    assert (twins.outcomes != real.outcomes).any(1).all()
    assert_array_equal(np.nonzero(twins.asked), twins.last)
    assert_array_equal(what_if.order_twins(twins).outcomes, real.outcomes)


def test_a_flip_changes_one_shown_colour_and_is_asked_from_there_on(history):
    before = what_if.digest(history)
    games, columns = flip_places(history, 2, seed=0)
    flips, real = what_if.flipped(history, games, columns), history.take(games)
    assert_array_equal(np.nonzero(flips.outcomes != real.outcomes)[1], columns)
    assert_array_equal(flips.outcomes == MISSING, real.outcomes == MISSING)
    assert_array_equal(flips.asked.sum(1), real.rounds - columns)
    assert what_if.digest(history) == before


def test_more_flips_add_to_fewer(history):
    few, more, every = (set(zip(*flip_places(history, n, seed=0), strict=True)) for n in (1, 3, 15))
    assert few < more < every
    assert len(every) == (history.outcomes != MISSING).sum()


@pytest.mark.parametrize("swap", [False, True])
def test_a_pair_differs_last_in_its_round_and_ends_lag_rounds_later(history, swap):
    real, other, rounds = what_if.interchange_pairs(history, 30, lag=2, swap=swap, seed=0)
    changed = real.outcomes != other.outcomes
    assert len(set(real.games)) == 30 and np.bincount(rounds).max() <= 6
    assert_array_equal(changed.sum(1), 1 + swap)
    assert_array_equal((changed * np.arange(1, 16)).max(1), rounds)
    assert_array_equal(np.bincount(other.rounds - rounds), [10, 10, 10])
    assert (other.rounds <= history.rounds[real.games]).all()
    assert swap == (real.outcomes.sum(1) == other.outcomes.sum(1)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: replace(x, choices=np.where(x.choices == 0, OTHER, x.choices)), "no button"),
        (lambda x: replace(x, available=np.ones_like(x.available)), "no record of what"),
        (lambda x: replace(x, rounds=np.ones_like(x.rounds)), "2 to 15 rounds"),
    ],
)
def test_games_that_no_transcript_could_show_are_refused(history, change, message):
    what_if.check_replayable(history, GAME)
    with pytest.raises(InputError, match=message):
        what_if.check_replayable(change(history), GAME)
