import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from beliefprobe.fitting.cognitive.recovery import PLANTED
from beliefprobe.fitting.likelihood import logit
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.held_out import hold_out
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import MODELS, Strategy, cognitive
from beliefprobe.stats.bootstrap import resample
from beliefprobe.stats.folds import training_sets
from beliefprobe.tasks import Agent, Game, simulate

GAME = Game(max_rounds=8)


def model_of(name, *, beta=0.2, games=30, seed=0):
    history = simulate(Agent(beta, 0.5, 1, log_theta=2), GAME, games=games, seed=seed)
    choices = Choices.of(history.without_probabilities(), GAME)
    return Logit(choices.phases, MODELS[name](choices.seen))


@pytest.mark.parametrize("name", MODELS)
def test_gradient_and_hessian_equal_finite_differences(name):
    rng, model = np.random.default_rng(len(name)), model_of(name)
    x, counts = rng.normal(0, 0.3, model.size), rng.integers(3, size=30).astype(float)
    _, gradient, hessian = model.objective(x, counts)
    for order, exact in enumerate([gradient, hessian]):
        numeric = approx_fprime(x, lambda v, order=order: model.objective(v, counts)[order], 1e-6)
        assert_allclose(exact, numeric, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_gets_back_what_it_played(name):
    planted = {"log_theta": 2, **PLANTED[name]}
    choices = Choices.of(simulate(Strategy(MODELS[name], planted), GAME, games=300), GAME)
    model = Logit(choices.phases, MODELS[name](choices.seen))
    found = model.parameters(model.fit(np.ones(300)))
    assert_allclose([found.pop("omega_s"), found.pop("omega_f")], 0.25, atol=1e-3)
    # No press of a game of 8 rounds follows a round of age 7.
    assert found == pytest.approx({x: planted[x] * (x != "lag_7_s") for x in found}, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_the_optimum_is_as_good_as_the_best_of_scipy_from_many_starts(seed):
    beta = (-1, -0.5, 0, 0.2, 0.6, 1, 1, -1)[seed]
    model, counts = model_of("cognitive", beta=beta, games=60, seed=seed), np.ones(60)
    theirs = min(
        minimize(
            lambda x: model.objective(x, counts)[:2],
            np.pad([start], (0, model.size - 1)),
            jac=True,
            bounds=[(-1, 1)] + [(None, None)] * (model.size - 1),
        ).fun
        for start in (-0.9, -0.3, 0.3, 0.9)
    )
    assert model.objective(model.fit(counts), counts)[0] < theirs + 1e-4


@pytest.mark.parametrize("beta", [-1, -0.4, 0.05])
def test_a_memory_that_explodes_over_100_rounds_is_still_fitted(beta):
    game, counts = Game(max_rounds=100), np.ones(60)
    history = simulate(Agent(beta, 0.003, 0.03, log_theta=2), game, games=60, forks=False)
    choices = Choices.of(history.without_probabilities(), game)
    model = Logit(choices.phases, cognitive(choices.seen))
    at_truth = model.refine(np.pad([float(beta)], (0, model.size - 1)), counts, held=1).loss
    assert model.objective(model.fit(counts), counts)[0] < at_truth + 0.1


def test_quick_refits_equal_fits_from_scratch():
    rng, model = np.random.default_rng(0), model_of("cognitive", games=200)
    draws = np.array([resample(200, rng) for _ in range(20)])
    quick = np.array(model.refits(model.fit(np.ones(200)), draws))
    slow = np.array([model.fit(counts) for counts in draws])
    assert (np.abs(quick - slow).max(0) < 0.05 * slow.std(0)).all()


def test_blocks_of_games_change_nothing(monkeypatch):
    whole = model_of("kappa by round")
    monkeypatch.setattr(logit, "_BLOCK", 7)
    parts, x = model_of("kappa by round"), np.random.default_rng(0).normal(0, 0.3, whole.size)
    for method in (lambda m: m.objective(x, np.arange(30.0)), lambda m: m.losses(x)):
        for ours, theirs in zip(method(parts), method(whole), strict=True):
            assert_allclose(ours, theirs, atol=1e-8)


def test_a_held_out_game_has_no_say_in_the_fit_that_scores_it():
    history = simulate(Agent(0.2, 0.5, 1), GAME, games=40).without_probabilities()
    training = training_sets(40, np.random.default_rng(0))

    def losses():
        choices = Choices.of(history, GAME)
        [rows] = hold_out(Logit([choices.answers], cognitive(choices.seen)), training).losses
        return choices.by_game(choices.answers, rows)

    before, (changed, *same_fold) = losses(), np.flatnonzero(training[0] == 0)
    history.answers[changed] = (history.answers[changed] + 1) % 4
    moved = np.abs(losses() - before) > 1e-4
    assert not moved[same_fold].any()
    assert moved[training[0] == 1].mean() > 0.9
