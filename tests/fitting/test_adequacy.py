"""β bends to absorb what the model lacks. The ladder must notice, and must pass a real leak."""

import ladder
import numpy as np
import pytest
from hostile import MISSHAPEN, ORDERLESS, Split, leaky
from numpy.testing import assert_allclose

from beliefprobe.fitting import describe, fit_agent, point_fit
from beliefprobe.fitting.cognitive.recovery import PLANTED
from beliefprobe.fitting.likelihood.models import MODELS, Strategy, weight_per_position
from beliefprobe.study.ladder.claims import behaviour_rungs
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons.cognition import Seen

GAME = Game(max_rounds=10)
HABITUAL = "evidence and own choices"


def rung(history, game=GAME):
    fit = fit_agent(history, game, resamples=20).summary()
    return fit, behaviour_rungs(Fitted(**fit))["beta_identified"]


@pytest.mark.parametrize("name", ORDERLESS | MISSHAPEN)
def test_an_agent_without_a_leaky_memory_has_no_beta(name):
    fit, claim = rung(simulate((ORDERLESS | MISSHAPEN)[name], Game(), games=80), Game())
    assert claim.verdict in ("fail", "underpowered")
    assert (fit["identified"], fit["beta"]) == (False, None)


@pytest.mark.parametrize("name", ladder.LEAKY)
def test_a_leaky_memory_and_an_ideal_observer_pass(name):
    assert rung(simulate(ladder.LEAKY[name], GAME, games=80))[1].verdict == "pass"


def test_the_rival_is_named_where_beta_would_have_shown_primacy():
    history = simulate(MISSHAPEN["first round only"], GAME, games=150)
    assert point_fit(history, GAME).beta < -0.1
    fit, claim = rung(history)
    assert (claim.verdict, fit["misfit"], fit["confounded"]) == ("fail", True, False)
    assert "“first only”" in claim.sentence and "primacy" not in claim.sentence


@pytest.mark.parametrize("beta", [-0.05, 0.05])
def test_a_small_leak_is_told_from_one_that_only_the_presses_have(beta):
    assert rung(simulate(leaky(beta), GAME, games=100))[1].verdict == "pass"
    fit, claim = rung(simulate(Split(leaky(6 * beta, 4.5), leaky(0)), GAME, games=100))
    assert (claim.verdict, fit["beta"]) == ("fail", None)


def test_a_habit_beside_a_leak_is_no_misfit():
    agent = Strategy(MODELS[HABITUAL], {"log_theta": 3, **PLANTED[HABITUAL]})
    fit, claim = rung(simulate(agent, GAME, games=150))
    assert claim.verdict == "pass" and fit["beta_from_answers"] == pytest.approx(0.1, abs=1e-3)


def test_two_leaks_give_no_common_beta_but_one_each():
    agent = Split(leaky(0.8, 9), leaky(0))
    fit = describe(simulate(agent, GAME, games=150, forks=False), GAME, resamples=20)
    assert fit["misfit"]
    assert_allclose([fit["beta_s"], fit["beta_f"]], [0.8, 0], atol=0.01)


def test_a_wide_interval_is_underpowered_although_the_evidence_is_used():
    game = Game(max_rounds=3)
    history = simulate(Agent(0.3, 0, 1.5, log_theta=4), game, games=60, seed=1)
    fit, claim = rung(history.without_probabilities(), game)
    assert behaviour_rungs(Fitted(**fit))["uses_evidence"].verdict == "pass"
    assert (claim.verdict, fit["beta"]) == ("underpowered", None)
    assert fit["beta_width"] > 0.5 and claim.games_needed > 60


def test_a_shortfall_that_is_not_ruled_out_is_underpowered():
    fit = ladder.identified(200).dump() | {"shortfall": 0.02, "shortfall_interval": [-0.1, 0.14]}
    claim = behaviour_rungs(Fitted(**fit | {"shortfall_margin": 0.1}))["beta_identified"]
    assert (claim.verdict, claim.games_needed) == ("underpowered", 450)
    assert "too few to show that one leak describes" in claim.sentence


def test_the_weights_by_position_share_out_the_whole_memory():
    game = Game(max_rounds=20)
    seen = Seen.of(simulate(Agent(0, 1, 1), game, games=20), game)
    terms = weight_per_position(seen)
    assert_allclose(sum(term.values for term in terms), seen.dh.cumsum(1), atol=1e-12)
    assert_allclose(terms[2].values[:, -1], seen.dh[:, 2])
    assert not np.any(terms[2].values[:, :2])
