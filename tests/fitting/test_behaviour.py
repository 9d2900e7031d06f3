import json

import numpy as np
import pandas as pd
import pytest
from ladder import real_leak
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from beliefprobe.fitting import describe, fit_agent, point_fit
from beliefprobe.fitting.cognitive import recovery
from beliefprobe.fitting.cognitive.performance import performance
from beliefprobe.fitting.cognitive.space import success_surface
from beliefprobe.fitting.likelihood.models import MODELS, Strategy
from beliefprobe.study.analyses.fit.text import describe_fit, describe_losses, describe_memory
from beliefprobe.study.store.fitted import Fitted, Performance
from beliefprobe.tasks import Agent, Game, from_table, load_agent, simulate, to_table
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import MISSING, OTHER
from beliefprobe.tasks.buttons.simulation import play_out

GAME = Game()


def played(agent, *, games=700, game=GAME, forks=False):
    if isinstance(agent, str):
        agent = Strategy(MODELS[agent], {"log_theta": 3, **recovery.PLANTED[agent]})
    return simulate(agent, game, games=games, forks=forks).without_probabilities()


def measured(history, game=GAME):
    return performance(history, game, np.random.default_rng(0)).summary()


def holds(fit, name, truth):
    low, high = fit[f"{name}_interval"]
    return low <= truth <= high


def test_metrics_of_three_games_worked_by_hand():
    rows = [
        (1, 1, "sample", "AB", "A", "RED", "A"),
        (1, 2, "final", "", "A", "", "A"),  # Right, as the ideal observer is.
        (2, 1, "sample", "AB", "C", "", "B"),
        (2, 2, "final", "", "OTHER", "", "B"),  # The ideal observer has a tie of four.
        (3, 1, "sample", "AB", "", "", "D"),
        (3, 2, "sample", "AB", "A", "GREEN", "D"),
        (3, 3, "final", "", "A", "", "D"),  # It has a tie of three.
    ]
    columns = ["game", "round", "phase", "available", "choice", "outcome", "biased"]
    [history] = from_table(pd.DataFrame(rows, columns=columns), GAME).values()
    ideal = (1 + 1 / 4 + 1 / 3) / 3
    expected = {
        "success": 1 / 3,
        "ideal_success": ideal,
        "inference_loss": ideal - 1 / 3,
        "invalid": 2 / 4,
        "invalid_press_occluded": 1 / 4,
        "invalid_press_missing": 1 / 4,
        "invalid_press_other": 0,
        "invalid_answer": 1 / 3,
        "invalid_answer_other": 1 / 3,
        "invalid_answer_missing": 0,
        "occluded": 0.5,
    }
    found = measured(history)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["sampling_loss"] == pytest.approx(found["optimal_success"] - ideal)
    one_round = found["success_by_rounds"][0]
    assert (one_round["answers"], one_round["success"]) == (2, 0.5)
    assert one_round["optimal_success"] == pytest.approx((0.9 + 0.5) / 4)
    assert_allclose(one_round["success_interval"], binomtest(1, 2).proportion_ci())


@pytest.mark.parametrize(("name", "loss"), [("optimal", 0), ("random", 0.689277 - 0.615106)])
def test_reference_samplers_lose_what_they_should(name, loss):
    found = measured(played(load_agent(name, GAME)[1], games=8000))
    assert holds(found, "sampling_loss", loss)
    assert holds(found, "inference_loss", 0)
    assert found["rates_fit"]


def test_the_optimum_follows_the_recorded_occlusion_and_else_the_settings():
    history = played(Agent(0, 0, 1, log_theta=9), games=4000, game=Game(occlusion="pilot"))
    assert measured(history)["optimal_success"] == pytest.approx(0.677660, abs=0.004)
    table = to_table(history, GAME, agent="x").drop(columns="available")
    unrecorded = measured(from_table(table, GAME)["x"])
    assert unrecorded["optimal_success"] == pytest.approx(0.689277, abs=0.004)
    assert "taken from the settings" in describe_losses(Performance(**unrecorded))


def test_games_with_other_rates_are_pointed_out():
    found = measured(played(Agent(0, 0, 1), game=Game(biased_rate=0.8)))
    assert holds(found, "biased_red", 0.8)
    assert "do not follow the rates" in describe_losses(Performance(**found))


def test_a_game_too_large_to_solve_has_no_sampling_loss():
    game = Game(max_rounds=60)
    found = measured(played(Agent(0, 0, 1), games=30, game=game), game)
    assert found["sampling_loss"] is None
    assert "too large" in describe_losses(Performance(**found))


@pytest.mark.parametrize("name", MODELS)
def test_the_planted_model_is_preferred(name):
    assert recovery.model_trial(name, GAME, games=1000, forks=False, seed=0) == name


def test_a_cognitive_agent_shows_no_extension_and_passes_its_checks():
    fit = describe(played(Agent(0.3, 0.6, 1.5, log_theta=3)), GAME, resamples=100)
    assert (fit["preferred"], fit["preferred_weights"]) == ("cognitive", None)
    assert holds(fit, "beta_f_minus_s", 0)
    assert holds(fit, "kappa_s_slope", 0)
    assert all(check["reproduced"] for check in fit["predictive"]["checks"].values())
    assert fit["train_nll"] < fit["test_nll"] < fit["train_nll"] + 0.01


def test_each_phase_gives_its_own_beta():
    fit = describe(played("beta per phase"), GAME, resamples=100)
    assert holds(fit, "beta_s", 0.5) and holds(fit, "beta_f", -0.1)
    assert fit["beta_f_minus_s_interval"][1] < -0.3
    assert "only an approximation" in " ".join(describe_fit(Fitted(**fit)))


def test_a_kappa_that_grows_with_the_round_is_found():
    fit = describe(played("kappa by round"), GAME, resamples=100)
    assert_allclose([fit["kappa_s_start"], fit["kappa_s_slope"]], [0, 0.1], atol=0.05)
    assert fit["kappa_s_slope_interval"][0] > 0.05


def test_sticky_presses_make_no_difference_between_the_phases():
    planted = {"beta": 0, "kappa_s": 0.5, "kappa_f": 1.5, "log_theta": 8}
    habit = {"repeat_s": 1.5, "repeat_f": 0, "repeat_decay": 1}
    agent = Strategy(MODELS["evidence and own choices"], planted | habit)
    history = simulate(agent, GAME, games=300)
    fit = describe(history, GAME, resamples=20)
    assert (
        fit["habit"] and abs(point_fit(history, GAME).beta) > 0.005
    )  # The paper's model is misled.
    assert_allclose([fit["beta_f_minus_s"], fit["kappa_s_slope"]], 0, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("MAP with lapses", "the rival “MAP with lapses”"),
        ("RED proportion", "has no such effect"),  # Discounted counts come close to it.
    ],
)
def test_an_agent_that_ignores_order_is_not_called_forgetful(name, reason):
    agent = Strategy(MODELS[name], {"log_theta": 3, **recovery.PLANTED[name]})
    history = simulate(agent, GAME, games=200)
    fit = describe(history, GAME, resamples=20)
    assert (fit["identified"], fit["beta"], fit["beta_f"]) == (False, None, None)
    assert fit["shortfall_rival"] == fit["preferred"] == name
    assert "recency" not in describe_memory(Fitted(**fit))
    assert reason in describe_memory(Fitted(**fit))
    bent = fit_agent(history, GAME, resamples=50, like=real_leak()).summary()
    assert min(bent["beta_interval"] + bent["beta_from_answers_interval"]) > 0
    assert bent["order_effect"] == pytest.approx(0, abs=1e-3)
    assert "recency" not in describe_memory(Fitted(**bent))


@pytest.mark.parametrize(("beta", "word"), [(-0.3, "primacy"), (0.3, "recency")])
@pytest.mark.parametrize("kappa", [0.8, -0.8])
def test_a_real_leak_is_named(beta, word, kappa):
    fit = fit_agent(played(Agent(beta, 0, kappa), forks=True, games=300), GAME, resamples=50)
    assert word in describe_memory(Fitted(**fit.summary()))


def test_weights_that_no_choice_goes_against_have_no_interval():
    fit = describe(played(load_agent("random", GAME)[1], games=200), GAME, resamples=10)
    assert (fit["log_theta_interval"], fit["kappa_f_interval"]) == (None, None)
    assert holds(fit, "kappa_s", 0)
    assert "κ_f = +∞; log θ = +∞" in " ".join(describe_fit(Fitted(**fit)))


def test_a_perfect_score_in_a_few_games_has_an_exact_interval():
    history = played(Agent(0, 0, 1), games=12)
    history.answers[history.last] = history.biased
    assert_allclose(measured(history)["success_interval"], binomtest(12, 12).proportion_ci())


def _persistent(available):
    available[:] = available[:, :1]


def _always_a_button(available):
    available[..., 0] = True


@pytest.mark.parametrize("change", [_persistent, _always_a_button])
def test_an_occlusion_that_the_solver_lacks_gives_no_sampling_loss(change):
    dealt = deal(GAME, range(100), seed=0)
    change(dealt.available)
    found = measured(play_out(Agent(0, 1, 1), GAME, dealt, forks=False))
    assert (found["occlusion_fits"], found["sampling_loss"]) == (False, None)


def test_greedy_decoding_is_told_from_sampling():
    history = simulate(Agent(0, 1, 1), GAME, games=60)
    assert describe(history, GAME, resamples=5)["predictive"]["sampled"]
    history.choices[history.played] = history.sample_probs[history.played].argmax(-1)
    assert not describe(history, GAME, resamples=5)["predictive"]["sampled"]


def test_presses_that_ignore_the_evidence_have_no_beta():
    fit = describe(played(Agent(0.3, 0, 1.5)), GAME, resamples=20)
    assert (fit["beta_s"], fit["beta_f_minus_s"], fit["kappa_s_slope"]) == (None, None, None)
    assert fit["beta_f"] == pytest.approx(0.3, abs=0.1)


def test_a_habit_is_named_and_fails_the_predictive_check():
    fit = describe(played("own choices"), GAME, resamples=100)
    assert (fit["identified"], fit["preferred"], fit["beta_f"]) == (False, "own choices", None)
    assert holds(fit["preferred_weights"], "repeat_decay", 0.4)
    assert not fit["predictive"]["checks"]["repeats"]["reproduced"]


def test_nll_leaves_forks_out_so_that_it_compares_with_the_paper():
    agent = load_agent("Humans:extended", GAME)[1]
    fits = [describe(played(agent, forks=x), GAME, resamples=5) for x in (False, True)]
    assert_allclose([fit["test_nll"] for fit in fits], 0.630, atol=0.05)
    assert fits[0]["test_nll"] == pytest.approx(fits[1]["test_nll"], abs=0.003)


def test_the_example_holds_the_agents_own_policy():
    history = simulate(Agent(-0.3, 0.2, 0.4, omega_f=(0.4, 0.3, 0.2, 0.1)), GAME, games=100)
    example = describe(history, GAME, resamples=5, example=7)["example"]
    assert_allclose(example["policy"], history.answer_probs[7, : history.rounds[7]], atol=1e-3)


def _always_a(history):
    history.answers[history.asked] = 0


def _mute(history):
    history.answers[20:], history.choices[30:], history.outcomes[30:] = OTHER, MISSING, MISSING


def _unscored(history):
    history.biased_at[:] = MISSING


def _never_final(history):
    history.asked[history.last], history.answers[history.last] = False, MISSING


@pytest.mark.parametrize("change", [_always_a, _mute, _unscored, _never_final])
@pytest.mark.parametrize("game", [Game(max_rounds=4), Game(min_rounds=1, max_rounds=2, buttons=2)])
def test_degenerate_games_give_finite_results(change, game):
    history = played(load_agent("greedy", game)[1], games=40, game=game, forks=True)
    change(history)
    fit = describe(history, game, resamples=10)
    json.dumps(fit, allow_nan=False)
    assert "nan" not in " ".join(describe_fit(Fitted(**fit)))


def test_one_round_cannot_identify_a_leak():
    game = Game(min_rounds=1, max_rounds=1)
    fit = describe(played(Agent(0.5, 0, 3), game=game), game, resamples=10)
    assert fit["evidence_gain_interval"][0] > 0.1
    assert (fit["identified"], fit["beta"], fit["beta_f"]) == (False, None, None)


def test_the_success_surface_runs_from_chance_to_the_random_sampler():
    betas, _, success = success_surface(GAME, np.array([0, 1000]))
    assert_allclose(success[0], 0.25)
    assert success[1].max() == pytest.approx(0.615106, abs=0.01)
    assert abs(betas[success[1].argmax()]) < 0.03
