import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.performance import nll
from beliefprobe.tasks import Agent, Game, load_agent, published_agents, simulate
from beliefprobe.tasks.buttons.cognition import Seen, posterior
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.optimal import Optimal, count_states
from beliefprobe.tasks.buttons.samplers import Random

GAME = Game()


def brute_force(game):
    """Search every ordered history and every mask, with occluded presses allowed."""
    masks = np.array(list(product([False, True], repeat=game.buttons))[1:])
    sizes = masks.sum(1)
    chance = {
        "uniform": 1 / np.bincount(sizes)[sizes] / game.buttons,
        "pilot": (1 + (sizes == 1) / game.buttons) / 2**game.buttons,
        "none": sizes == game.buttons,
    }[game.occlusion]
    red = np.where(np.eye(game.buttons), game.biased_rate, game.fair_rate)

    @cache
    def value(joint, done):
        """`joint` is the probability of this history together with each biased button."""
        stop = max(joint) * (done >= game.min_rounds) / (game.max_rounds - game.min_rounds + 1)
        if done == game.max_rounds:
            return stop
        shown = [sum(value(tuple(joint * x), done + 1) for x in (r, 1 - r)) for r in red]
        return stop + np.where(masks, shown, value(joint, done + 1)).max(1) @ chance

    return value((1 / game.buttons,) * game.buttons, 0)


def random_game(seed):
    rng = np.random.default_rng(seed)
    fair, biased = np.sort(rng.uniform(0.02, 0.98, 2))
    shortest, longest = np.sort(rng.integers(1, 6, 2)).tolist()
    return Game(
        buttons=2 + seed % 3,
        fair_rate=fair,
        biased_rate=biased,
        min_rounds=shortest,
        max_rounds=longest,
        occlusion=("uniform", "pilot", "none")[seed // 3 % 3],
    )


@pytest.mark.parametrize("seed", range(27))
def test_the_optimum_equals_brute_force(seed):
    game = random_game(seed)
    best = Optimal(game)
    assert best.success == pytest.approx(brute_force(game), abs=1e-12)
    assert best.by_rounds() @ game.lengths == pytest.approx(best.success, abs=1e-12)
    assert best.states == count_states(game.buttons, game.max_rounds).sum()


def test_the_standard_games_have_their_known_values():
    best = Optimal(GAME)
    assert (round(best.success, 6), best.states) == (0.689277, 25_261)
    assert best.greedy_by_rounds() @ GAME.lengths == pytest.approx(best.success, abs=1e-12)
    assert round(best.random_by_rounds() @ GAME.lengths, 6) == 0.615106
    assert round(Optimal(Game(occlusion="pilot")).success, 6) == 0.677660


def test_each_sampler_plays_at_its_exact_value_where_greedy_is_not_optimal():
    game = Game(biased_rate=0.5, fair_rate=0.02, min_rounds=6, max_rounds=6, buttons=3)
    best = Optimal(game)
    curves = (best.by_rounds(), best.greedy_by_rounds(), best.random_by_rounds())
    for name, curve in zip(("optimal", "greedy", "random"), curves, strict=True):
        history = simulate(load_agent(name, game)[1], game, games=20_000, forks=False)
        assert_allclose(posterior(Seen.of(history, game).dh).max(-1).mean(0), curve, atol=0.004)
    assert curves[0][-1] > curves[1][-1] + 0.005


@pytest.mark.parametrize("occlusion", ["uniform", "pilot", "none"])
def test_the_odds_that_the_optimum_assumes_are_those_of_the_deal(occlusion):
    game = Game(buttons=3, occlusion=occlusion, min_rounds=3, max_rounds=6)
    dealt = deal(game, range(4000), seed=0)
    sizes = dealt.available.sum(-1).ravel()
    assert_allclose(np.bincount(sizes)[1:] / len(sizes), game.offers, atol=0.01)
    assert_allclose(np.bincount(dealt.rounds)[1:] / 4000, game.lengths, atol=0.02)


@pytest.mark.parametrize("name", ["PPO MAP", "Humans", "Humans:extended"])
def test_simulated_people_and_ppo_have_the_papers_nll(name):
    agent, train, test = published_agents()[name]
    assert_allclose(nll(simulate(agent, GAME, games=5000, forks=False)), [train, test], atol=0.05)


def test_all_41_published_agents_load_by_their_own_names():
    loaded = dict(load_agent(name, GAME) for name in published_agents())
    assert len(loaded) == 41
    assert loaded == {name: x.agent for name, x in published_agents().items()}
    assert load_agent("GPT-OSS 20B (extended)", GAME)[0] == "gpt-oss-20b:extended"
    assert load_agent("humans/base", GAME)[1].beta == -0.028


def test_the_published_figures_are_those_of_the_source(outside_data):
    source = pd.read_csv(outside_data / "published_agents.csv").iloc[:, 2:]
    ours = [
        [*x.omega_s, *x.omega_f, x.beta, x.kappa_s, x.kappa_f, x.log_theta, *nlls]
        for x, *nlls in published_agents().values()
    ]
    assert_allclose(ours, source)


@pytest.mark.parametrize("policy", [[1, 1, 1, 1], [np.nan] * 4, [2, -1, 0, 0], [0.5, 0.5]])
def test_an_agent_that_gives_no_probabilities_is_refused(policy):
    class Faulty(Random):
        def answer(self, seen):
            return np.tile(policy, (len(seen.choices), 1))

    with pytest.raises(InputError, match="summing to 1"):
        simulate(Faulty(), GAME, games=5)


def test_parameters_come_from_json(tmp_path):
    (path := tmp_path / "mine.json").write_text('{"beta": 0.2, "kappa_s": 0, "kappa_f": 1}')
    flat = (1 / 3,) * 3
    assert load_agent(path, Game(buttons=3)) == ("mine", Agent(0.2, 0, 1, flat, flat))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beta": 1.5}, "beta: Input should be less"),
        ({"kappa_f": float("nan")}, "kappa_f"),
        ({"kapa_s": 1}, "kapa_s: no such key"),
        ({"omega_f": [0.5, 0.5]}, "2 buttons, not 4"),
        ({"omega_s": [1, 1, 1, -1]}, "greater than 0"),
        ({"agents": {}}, "of one agent"),
    ],
)
def test_bad_parameters_are_refused(tmp_path, change, message):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps({"beta": 0, "kappa_s": 0, "kappa_f": 1} | change))
    with pytest.raises(InputError, match=message):
        load_agent(path, GAME)
