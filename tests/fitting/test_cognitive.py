import numpy as np
import pytest
from ladder import real_leak
from numpy.testing import assert_allclose
from scipy.special import softmax

from beliefprobe.fitting import fit_agent, point_fit
from beliefprobe.fitting.cognitive.fit import profile
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.models import Strategy, evidence_and_own_choices
from beliefprobe.study.analyses.fit.text import describe_memory
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.tasks import Agent, Game, published_agents, read_games, simulate
from beliefprobe.tasks.buttons.agents import agent_from, parameters_of
from beliefprobe.tasks.buttons.cognition import increments, posterior
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.history import MISSING, History, Match
from beliefprobe.tasks.buttons.memories import memory

GAME = Game()
BIASES = (0.4, 0.3, 0.2, 0.1), (0.2, 0.2, 0.35, 0.25)
choices_only = History.without_probabilities


def habitual(habit, *, seed, games=300):
    """An agent blind to colours: `habit` maps its earlier presses and their validity to logits."""
    match = Match(deal(GAME, range(games), seed=seed))
    history = match.history

    def policy(live, rounds):
        pressed = history.one_hot(history.choices[live, :rounds])
        valid = (history.outcomes[live, :rounds] != MISSING)[..., None]
        return softmax(habit(pressed, valid) if rounds else np.zeros((len(live), 4)), -1)

    for round in range(1, 16):
        live = np.flatnonzero(history.rounds >= round)
        match.press(live, round, policy(live, round - 1))
        match.answer(live, round, policy(live, round))
    return history


HABITS = {
    "none": lambda pressed, valid: 0 * pressed[:, 0] + [1, 0, 0, 0],
    "sticky": lambda pressed, valid: 2 * memory(pressed, beta=0.4)[:, -1],
    "sticky when valid": lambda pressed, valid: 2 * memory(pressed * valid, beta=0.2)[:, -1],
    "first and last": lambda pressed, valid: 3 * (pressed * valid)[:, 0] + 2 * pressed[:, -1],
}


@pytest.mark.parametrize(("beta", "kappa"), [(-0.8, 1), (-0.4, 0.026), (0, 10), (0.3, 1), (1, 2)])
def test_forked_probabilities_give_back_the_agent(beta, kappa):
    agent = Agent(beta, kappa / 3, kappa, *BIASES, log_theta=3)
    fit = fit_agent(simulate(agent, GAME, games=1400), GAME, resamples=5)
    assert (fit.identified, fit.fitted_to) == (True, "probabilities")
    assert fit.leak.from_answers.value == pytest.approx(beta, abs=0.01)
    assert fit.agent.memory == agent.memory
    for name, value in parameters_of(agent).items():
        assert_allclose(getattr(fit.agent, name), value, rtol=0.01, atol=0.005, err_msg=name)


@pytest.mark.parametrize(("beta", "seed"), [(-0.4, 1), (0, 2), (0.6, 3)])
def test_choices_give_beta_within_three_standard_errors(beta, seed):
    history = simulate(Agent(beta, 0, 1, *BIASES, 3), GAME, games=1400, seed=seed, forks=False)
    fit = fit_agent(choices_only(history), GAME, resamples=60)
    assert (fit.identified, fit.fitted_to) == (True, "choices")
    assert abs(fit.agent.beta - beta) < 3 * fit.beta_se < 0.2


def test_the_standard_error_is_the_spread_over_repeated_experiments():
    agent = Agent(0.2, 0.5, 1.5, log_theta=2)
    games = [choices_only(simulate(agent, GAME, games=200, seed=s, forks=False)) for s in range(40)]
    spread = np.std([point_fit(history, GAME).beta for history in games], ddof=1)
    assert np.mean([fit_agent(h, GAME, resamples=50).beta_se for h in games[:4]]) == pytest.approx(
        spread, rel=0.35
    )


@pytest.mark.parametrize("soft", [True, False])
@pytest.mark.parametrize("habit", HABITS)
def test_an_agent_that_ignores_outcomes_is_not_identified(habit, soft):
    history = habitual(HABITS[habit], seed=5)
    summary = fit_agent(history if soft else choices_only(history), GAME, resamples=5).summary()
    assert (summary["identified"], summary["beta"], summary["beta_interval"]) == (False, None, None)
    assert agent_from(summary).beta == 0


def test_a_bayesian_with_sticky_presses_is_not_called_forgetful():
    history = habitual(lambda pressed, valid: 4 * pressed[:, -1], seed=0, games=200)
    history.answer_probs[:] = posterior(increments(GAME, history.choices, history.outcomes))
    summary = fit_agent(history, GAME, resamples=20).summary()
    assert (summary["spurious"], summary["beta"]) == (True, None)
    assert "has no such effect" in describe_memory(Fitted(**summary))
    bent = fit_agent(history, GAME, resamples=20, like=real_leak()).summary()
    assert bent["beta_interval"][0] > 0.01  # The paper's model is misled.
    assert bent["beta_from_answers"] == pytest.approx(0, abs=1e-3)
    assert "recency" not in describe_memory(Fitted(**bent))


def test_a_habit_that_outweighs_the_evidence_leaves_beta_unidentified():
    habit = {"repeat_s": 2, "repeat_f": 1, "repeat_decay": 0.05, "log_theta": 3}
    agent = Strategy(evidence_and_own_choices, habit | {"beta": 0, "kappa_s": 0, "kappa_f": 0.25})
    history = simulate(agent, GAME, games=400)
    assert point_fit(history, GAME).kappa_f < 0
    summary = fit_agent(history, GAME, resamples=20).summary()
    assert (summary["confounded"], summary["beta"]) == (True, None)
    assert "outweighs" in describe_memory(Fitted(**summary))


def test_a_faint_sensitivity_passes_only_without_the_floor():
    history = simulate(Agent(0, 0, 0.03), GAME, games=200)
    assert not fit_agent(history, GAME, resamples=2).identified
    assert fit_agent(history, GAME, resamples=2, floor=0).identified


def test_one_missing_probability_means_a_fit_to_choices():
    history = simulate(Agent(0, 1, 1), GAME, games=50)
    history.answer_probs[7, 0, 2] = np.nan
    assert fit_agent(history, GAME, resamples=2).fitted_to == "choices"


def test_theta_is_not_reported_for_a_game_without_occlusion():
    game = Game(occlusion="none")
    summary = fit_agent(simulate(Agent(0, 1, 1), game, games=50), game, resamples=2).summary()
    assert summary["log_theta"] is None


@pytest.mark.parametrize("name", ["Centaur 8B", "Qwen 7B Instruct", "PPO MAP"])
def test_exact_probabilities_give_an_interval_that_holds_the_truth(name):
    agent = published_agents()[name].agent
    beta = fit_agent(simulate(agent, GAME, games=1400), GAME, resamples=20).beta
    assert -1 <= beta.low <= agent.beta <= beta.high < beta.low + 0.001


def test_an_interval_at_the_bound_reaches_inwards():
    agent = Agent(1, 0, 2, log_theta=3)
    games = (simulate(agent, GAME, games=400, seed=seed, forks=False) for seed in range(6))
    betas = [fit_agent(choices_only(history), GAME, resamples=60).beta for history in games]
    lows = [beta.low for beta in betas if beta.value == beta.high == 1]
    assert len(lows) > 1 and min(lows) < 0.95


def test_the_profile_peaks_at_the_fit_and_agrees_with_its_interval():
    history = choices_only(simulate(Agent(0.3, 0.5, 1.5), GAME, games=600))
    fit = fit_agent(history, GAME)
    betas, fall = map(np.array, profile(Choices.of(history, GAME), fit).values())
    assert betas[fall.argmax()] == pytest.approx(fit.agent.beta, abs=1e-5)
    assert_allclose(betas[fall > -1.92][[0, -1]], fit.beta[1:], atol=0.8 * fit.beta_se)


def test_bias_entropy_is_that_of_omega():
    agent = Agent(0, 1, 1, (0.5, 0.25, 0.125, 0.125), (0.25,) * 4)
    summary = fit_agent(simulate(agent, GAME, games=200), GAME, resamples=5).summary()
    entropies = [summary[f"bias_entropy_{phase}"] / np.log(2) for phase in "sf"]
    assert_allclose(entropies, [1.75, 2], atol=1e-3)


def test_the_pilot_models_gain_little_or_nothing_from_the_evidence(outside_data):
    games = read_games(outside_data / "pilot_llm_games.csv", GAME)
    fits = {name: fit_agent(history, GAME, resamples=50) for name, history in games.items()}
    assert not any(fit.identified for fit in fits.values())
    # This one is at chance, yet names its last press after RED (50%) more than after GREEN (37%).
    assert 0 < fits.pop("Qwen_7B_Instruct").gate.gain.value < 0.05
    assert not any(fit.gate.passed for fit in fits.values())
