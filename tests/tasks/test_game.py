import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons.cognition import increments, most_probable, posterior
from beliefprobe.tasks.buttons.game import choose, deal
from beliefprobe.tasks.buttons.history import MISSING, RED
from beliefprobe.tasks.buttons.memories import memory
from beliefprobe.tasks.buttons.task import Buttons

GAME = Game()


def test_a_game_depends_only_on_the_seed_and_its_number():
    many, one = deal(GAME, range(9), seed=3), deal(GAME, [7], seed=3)
    for name, values in vars(one).items():
        assert_array_equal(values, vars(many.take([7]))[name])
    assert (deal(GAME, [7], seed=4).sample_luck != one.sample_luck).all()


def test_draws_follow_the_settings():
    drawn = deal(GAME, range(8000), seed=0)
    biased = (np.arange(4) == drawn.biased_at[:, :1])[:, None].repeat(15, 1)
    assert_allclose([drawn.red[biased].mean(), drawn.red[~biased].mean()], [0.9, 0.5], atol=0.005)
    assert_allclose(np.bincount(drawn.rounds) / 8000, [0, 0] + [1 / 14] * 14, atol=0.01)
    assert_allclose(
        np.bincount(drawn.available.sum(-1).ravel()) / 120_000, [0] + [0.25] * 4, atol=0.005
    )
    assert_allclose(drawn.available.mean((0, 1)), 0.625, atol=0.005)


def test_the_pilot_rule_never_occludes_every_button():
    counts = deal(Game(occlusion="pilot"), range(4000), seed=0).available.sum(-1).ravel()
    assert_allclose(np.bincount(counts) / len(counts), np.array([0, 5, 6, 4, 1]) / 16, atol=0.007)


def test_choices_follow_the_policy():
    policy, luck = np.array([0.2, 0, 0.5, 0.3]), (np.arange(1000) + 0.5) / 1000
    assert_array_equal(np.bincount(choose(policy, luck)), [200, 0, 500, 300])


def test_random_presses_with_map_answers_score_the_exact_value():
    history = simulate(Agent(0, 0, 50, log_theta=50), GAME, games=30_000, forks=False)
    right = (history.answer_probs * history.one_hot(history.biased)[:, None]).sum(-1)
    assert right[history.asked].mean() == pytest.approx(0.615106, abs=0.008)


def test_an_occluded_press_uses_the_round_and_shows_nothing():
    history = simulate(Agent(0.2, 0, 1), GAME, games=200)
    valid = (history.one_hot(history.choices) * history.available).any(-1)
    assert (~valid & history.played).any()
    assert_array_equal(history.outcomes != MISSING, valid)


@pytest.mark.parametrize("game", [GAME, Game(buttons=3, biased_rate=0.7, fair_rate=0.2)])
def test_the_posterior_is_bayes_rule(game):
    flat = (1 / game.buttons,) * game.buttons
    history = simulate(Agent(0, 1, 1, flat, flat), game, games=30)
    rates = np.where(history.one_hot(history.choices), game.biased_rate, game.fair_rate)
    likelihood = np.where((history.outcomes == RED)[..., None], rates, 1 - rates)
    joint = np.where((history.outcomes == MISSING)[..., None], 1, likelihood).cumprod(1)
    p = posterior(increments(game, history.choices, history.outcomes))
    assert_allclose(p, joint / joint.sum(-1, keepdims=True))


@pytest.mark.parametrize("beta", [-1, -0.3, 0, 0.6, 1])
def test_memory_obeys_its_recursion(beta):
    steps = np.random.default_rng(0).normal(size=(5, 15, 4))
    h = memory(steps, beta=beta)
    assert_allclose(h[:, 0], steps[:, 0])
    assert_allclose(h[:, 1:], (1 - beta) * h[:, :-1] + steps[:, 1:])


def test_ties_share_the_credit():
    assert_array_equal(most_probable(np.array([0.3, 0.1 + 0.2, 0.2, 0.2])), [0.5, 0.5, 0, 0])


def test_each_site_is_bound_to_its_state():
    agent = Agent(0.3, 0.7, 1.5, (0.4, 0.3, 0.2, 0.1), log_theta=1)
    history = simulate(agent, GAME, games=40)
    belief = Remembered(Buttons(GAME), agent)
    decision, outcome = (belief.table(history, s) for s in ("decision", "outcome"))
    later, first = decision["round"] > 1, decision["round"] == 1
    assert_allclose(decision.h_B[later], outcome.h_B.shift()[later])
    assert_allclose(decision[first][["h_A", "p_A"]], [[0, 0.25]] * 40)
    assert_allclose(
        belief.targets(history, "decision")["policy"], history.sample_probs[history.played]
    )
    assert_allclose(
        belief.targets(history, "answer")["policy"], history.answer_probs[history.asked]
    )
    assert_allclose(belief.targets(history, "answer")["pbar"], history.answer_probs[history.asked])
    before, after = (
        belief.task.baselines(history, s)["last_observation"] for s in ("decision", "outcome")
    )
    assert_array_equal(before[later], np.roll(after, 1, axis=0)[later])
    assert not before[first].any()
