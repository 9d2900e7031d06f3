"""Plant each memory, in a player and in a watcher, and get it back."""

import numpy as np
import pytest
from hostile import COUNTERS
from numpy.testing import assert_allclose
from scipy.special import softmax

from beliefprobe.fitting import describe, fit_agent
from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.fitting.cognitive.memories import Candidate
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.models import cognitive
from beliefprobe.fitting.likelihood.refits import fit_and_refit
from beliefprobe.study.analyses.fit.text import describe_fit
from beliefprobe.study.ladder.claims import behaviour_rungs
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.tasks import Agent, Game, Memory, simulate
from beliefprobe.tasks.buttons.cognition import Seen, Watcher
from beliefprobe.tasks.buttons.memories import memory
from beliefprobe.tasks.catalogue import load_task

GAME = Game(max_rounds=8)


def watched(odds, hazard=0):
    task = load_task("watch", {"max_rounds": 8, "hazard": hazard})
    games = task.with_forks(task.deal(range(80), seed=0), forks=True)
    games.odds[:] = odds(Seen.of(games, task.game))
    games.answer_probs[:] = softmax(games.odds, -1)
    return Fitted(**belief_model(task).describe(games, seed=0, floor=0.005))


def watcher(beta, name="evidence"):
    def odds(seen):
        agent = Watcher(beta, 0, 1, memory=Memory(name), game=seen.game)
        return agent.answer_logits(agent.states(seen))

    return odds


def test_the_numerical_fit_equals_the_analytic_one_with_its_interval():
    history = simulate(Agent(0.2, 0.5, 1.5, log_theta=4), GAME, games=300).without_probabilities()
    choices, options = Choices.of(history, GAME), {"seed": 0, "resamples": 100}
    ours = Candidate(choices, "evidence").refitted(**options)
    exact = fit_and_refit([choices.answers], cognitive(choices.seen), 300, **options)
    for name in ("beta", "kappa_f"):
        assert ours.values[name] == pytest.approx(exact.values[name], rel=1e-3)
        assert np.corrcoef(ours.samples[name], exact.samples[name])[0, 1] > 0.99
        assert ours.samples[name].std() == pytest.approx(exact.samples[name].std(), rel=0.05)


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_is_identified_with_no_leak(name):
    fit = fit_agent(simulate(COUNTERS[name], GAME, games=80), GAME, resamples=20).summary()
    memory, error = ("counts", 0.01) if name == "roots of counts" else ("weights", 1e-3)
    assert (fit["memory"], fit["beta"]) == (memory, pytest.approx(0, abs=error))
    assert behaviour_rungs(Fitted(**fit))["beta_identified"].verdict == "pass"


@pytest.mark.parametrize(
    ("planted", "hazard"),
    [(Memory("weights", 0.8), 0), (Memory("counts", 0.5), 0), (Memory("change-point"), 0.1)],
)
def test_a_players_memory_comes_back_and_supplies_the_targets(planted, hazard):
    task = load_task("buttons", {"max_rounds": 8, "hazard": hazard})
    agent = Agent(0.2, 0.6, 1.5, log_theta=4, memory=planted)
    history = simulate(agent, task.game, games=60)
    fit = describe(history, task.game, resamples=20)
    assert_allclose([fit[x] for x in ("beta", "kappa_s", "kappa_f")], [0.2, 0.6, 1.5], atol=2e-3)
    h = belief_model(task).belief(fit).latent("h", history, "answer")
    assert_allclose(h, agent.states(Seen.of(history, task.game)), atol=0.01)
    assert f"choose the memory “{planted.name}”" in " ".join(describe_fit(Fitted(**fit)))
    assert not Fitted(**fit).fits_poorly


@pytest.mark.parametrize(("name", "hazard"), [("evidence", 0), ("change-point", 0.1)])
def test_the_exact_watcher_has_no_leak_and_infers(name, hazard):
    fit = watched(watcher(0, name), hazard)
    assert (fit.memory, fit.saturating, fit.responses.verdict) == (name, True, "infers")
    assert_allclose([*fit.beta, fit.kappa_f.value], [0, 0, 0, 1], atol=1e-3)
    assert {x.verdict for x in behaviour_rungs(fit).values()} == {"pass"}


def test_one_who_counts_each_buttons_colours_only_tracks_them():
    fit = watched(lambda seen: 0.5 * memory(np.subtract(*seen.colours), beta=0.2))
    assert (fit.memory, fit.responses.verdict) == ("weights", "tracks")
    assert_allclose(
        [fit.beta.value, fit.red_share.value, fit.responses.own.value], [0.2, 0.5, 0.5], atol=1e-3
    )
    assert "only tracks" in " ".join(describe_fit(fit))


def test_a_watcher_who_goes_by_the_presses_alone_has_no_memory():
    fit = watched(lambda seen: memory(seen.pressed, beta=0.3))
    assert (fit.identified, fit.responses, fit.memories) == (False, None, {})


def test_a_watcher_of_the_first_round_alone_has_no_leak():
    fit = watched(lambda seen: seen.dh[:, :1])
    assert (fit.identified, fit.shortfall_rival) == (False, "first only")


@pytest.mark.parametrize(("kappa", "drift", "verdict"), [(0.6, 0, "pass"), (0, 1, "fail")])
def test_an_observer_is_followed_only_beyond_what_the_round_says(kappa, drift, verdict):
    task = load_task("hmm")
    games = task.with_forks(task.deal(range(60), seed=0), forks=True)
    ideal = task.latents(games)["next"]
    games.answer_probs[:] = softmax(kappa * ideal + 10 * drift * ideal.mean(0), -1)
    fit = Fitted(**belief_model(task).describe(games, seed=0, floor=0.005))
    assert [x.verdict for x in behaviour_rungs(fit).values()] == [verdict, "not_applicable"]
    assert fit.kappa_f.value == pytest.approx(kappa, abs=0.05)


def test_one_who_hardly_tells_the_buttons_apart_neither_tracks_nor_infers():
    def pooled(seen):
        net = memory(np.subtract(*seen.colours), beta=0.2)
        return 0.5 * net + 2 * net.sum(-1, keepdims=True)

    found = watched(pooled).responses
    assert (found.ratio.value, found.verdict) == (pytest.approx(0.8, abs=0.01), None)
