import json
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import switchers
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, log_expit, logsumexp

from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.fitting.cognitive.recovery import PLANTED
from beliefprobe.fitting.likelihood.models import MODELS, Strategy
from beliefprobe.fitting.switching.angles import LooseAngles
from beliefprobe.fitting.switching.buttons import as_choices, button_trials
from beliefprobe.fitting.switching.chain import MAX_INERTIA, Chain, smooth
from beliefprobe.fitting.switching.comparison import Switching, fit_models, together
from beliefprobe.fitting.switching.observers import angle_trials, switching_in_estimates
from beliefprobe.fitting.switching.players import switching_in_games
from beliefprobe.fitting.switching.strategies import HiddenMarkov, Mixture, WeightedMean
from beliefprobe.stats import paired
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons.task import Buttons
from beliefprobe.tasks.motion import read_estimates

GAME, SHORT = Game(), Game(min_rounds=4, max_rounds=8)


def estimates(kind="persistent", **options):
    return read_estimates(switchers.estimates(kind, **options))[kind]


def every_path(chain, emissions, odds):
    """The log-likelihood, and the posterior of state 1 at each trial."""
    trials = len(chain.run)
    paths = np.array(list(product([0, 1], repeat=trials)))
    previous = np.append(np.arange(len(chain.trunk)) - 1, chain.parents)
    moves = log_expit((2 * paths - 1) * odds[paths[:, previous], range(trials)])
    joint = (moves + emissions[paths, range(trials)]).sum(1)
    return logsumexp(joint), np.exp(joint - logsumexp(joint)) @ paths


@pytest.mark.parametrize(("size", "inertia"), [(1, 2), (5, 8), (1000, MAX_INERTIA)])
def test_forward_backward_equals_the_sum_over_all_paths(size, inertia):
    for rng in map(np.random.default_rng, range(60)):
        trunk = np.repeat(range(3), rng.integers(1, 4, 3))[: rng.integers(1, 9)]
        chain = Chain(trunk, np.flatnonzero(rng.random(len(trunk)) < 0.4))
        emissions = rng.normal(0, size, (2, len(chain.run)))
        odds = rng.normal(0, 3, len(chain.run)) + np.c_[[-0.5, 0.5]] * rng.choice([-1, 1]) * inertia
        odds[:, chain.starts] = rng.normal(size=chain.runs)
        found, (total, posterior) = (
            smooth(chain, emissions, odds),
            every_path(chain, emissions, odds),
        )
        tolerance = 1e-10 if size < 1000 else 1e-6
        assert_allclose(found.log_likelihood.sum(), total, rtol=0, atol=tolerance)
        assert_allclose(found.evidence, posterior, rtol=0, atol=tolerance)


def test_a_long_run_equals_the_textbook_filter_and_runs_are_scored_apart():
    rows = estimates(seed=0, runs=2, trials=3000)
    rows.loc[::7, "response"] = np.nan
    model, x = HiddenMarkov(angle_trials(rows)), np.array([0.3, 6, 0.5, -0.4, 2.5, 1.5])
    named, expected = model.parameters(x), []
    for _, run in rows.groupby("run"):
        y, theta = np.radians(run.response), np.radians(run.stimulus)
        densities = [
            stats.vonmises.pdf(y, named["kappa_prior"]),
            stats.vonmises.pdf(y - theta, named["kappa_evidence"]),
        ]
        odds = named["intercept"] + named["b_coherence"] * run.coherence
        odds, total, state = (odds + named["b_distance"] * abs(theta)).to_numpy(), 0, None
        for t, density in enumerate(np.nan_to_num(np.transpose(densities), nan=1)):
            w = state @ expit(odds[t] + named["inertia"] * np.array([-0.5, 0.5])) if t else 0.5
            joint = density * [1 - w, w]
            total, state = total + np.log(joint.sum()), joint / joint.sum()
        expected.append(total)
    terms = model.score(x, np.ones(len(rows))).log_likelihood
    assert_allclose(model.trials.chain.by_run(terms), expected, rtol=1e-10)


def test_both_states_of_a_game_are_the_cognitive_policy_with_and_without_evidence():
    history, _ = switchers.games("mixing", seed=0, games=30)
    buttons = button_trials(as_choices(history), GAME, habit=False).emission
    x = np.random.default_rng(0).uniform(*buttons.ranges(blending=False)[1:3])
    chosen = np.append(history.choices[history.played], history.answers[history.asked])

    def expected(w):
        named = buttons.named(x)
        agent = Agent(**named | {name: w * named[name] for name in ("kappa_s", "kappa_f")})
        policies = [
            Remembered(Buttons(GAME), agent).targets(history, site)["policy"]
            for site in ("decision", "answer")
        ]
        return np.log(np.vstack(policies)[range(len(chosen)), chosen])

    assert_allclose(buttons.states(x)[0], [expected(0), expected(1)])
    assert_allclose(buttons.blend(x, np.full(len(chosen), 0.3))[0], expected(0.3))


@pytest.mark.parametrize("kind", ["angles", "loose", "buttons", "habit"])
def test_every_gradient_equals_finite_differences(kind):
    rng, rows = np.random.default_rng(0), estimates(seed=0, runs=3, trials=20)
    rows.loc[::5, "response"] = np.nan
    history, _ = switchers.games("mixing", seed=0, games=12)
    history.choices[::3, 1] = history.answers[::2, 0] = -2
    games = button_trials(as_choices(history), GAME, habit=kind == "habit")
    trials = angle_trials(rows) if kind in ("angles", "loose") else games
    if kind == "loose":
        angles = np.radians(rows[["stimulus", "response"]].to_numpy().T)
        trials = replace(trials, emission=LooseAngles(*angles, rows.coherence.to_numpy()))
    weights = rng.integers(3, size=trials.chain.runs)[trials.chain.run].astype(float)
    shuffled = HiddenMarkov(trials, trials.chain.shuffled(rng))
    for model in (WeightedMean(trials), Mixture(trials), HiddenMarkov(trials), shuffled):
        x = rng.uniform(*model.ranges[1:3])
        numerical = approx_fprime(x, lambda x, m=model: m.score(x, weights)[0] @ weights, 1e-7)
        assert_allclose(model.score(x, weights).gradient, numerical, rtol=1e-4, atol=1e-3)


def test_without_inertia_the_hmm_of_a_game_is_the_mixture_in_any_order():
    rng = np.random.default_rng(0)
    trials = button_trials(
        as_choices(switchers.games("mixing", seed=0, games=20)[0]), GAME, habit=False
    )
    x, weights = rng.uniform(*Mixture(trials).ranges[1:3]), np.ones(len(trials.responded))
    expected, order = (
        trials.chain.by_run(Mixture(trials).score(x, weights)[0]),
        trials.chain.shuffled(rng),
    )
    assert (order != np.arange(len(order))).mean() > 0.5
    for model in (HiddenMarkov(trials), HiddenMarkov(trials, order)):
        assert_allclose(trials.chain.by_run(model.score(model.like(x), weights)[0]), expected)


def test_with_equal_counts_the_paired_test_is_scipys():
    gains = np.random.default_rng(0).normal(0.5, 1, 9)
    ours, theirs = paired(3 * gains, np.full(9, 3)), stats.ttest_1samp(gains, 0)
    expected = [theirs.statistic, theirs.pvalue, *theirs.confidence_interval()]
    assert_allclose([ours[name] for name in ("t", "p", "low", "high")], expected)


def test_a_held_out_run_is_scored_by_a_fit_to_the_others_alone():
    rows = estimates(seed=3, runs=3, trials=150)
    found, alone = Switching.of(angle_trials(rows)), fit_models(angle_trials(rows[rows.run != 2]))
    for name, fit in alone.items():
        assert_allclose(found.folds[name][1].by_run[[0, 2]], fit.peaks[0].by_run, atol=0.02)
        assert found.held_out[name][1] == found.folds[name][1].by_run[1]


@pytest.mark.parametrize("kind", switchers.KINDS)
def test_the_planted_model_of_estimates_wins(kind):
    """benchmarks/switching_truth.py does this and the next on many more agents."""
    found = [Switching.of(angle_trials(estimates(kind, seed=i, runs=5))) for i in range(4)]
    assert [x.preferred for x in found] == [switchers.KINDS[kind]] * 4


@pytest.mark.parametrize("kind", switchers.KINDS)
def test_the_planted_model_of_games_wins_and_its_states_come_back(kind):
    history, weights = switchers.games(kind, seed=1, games=200, game=SHORT)
    summary, states = switching_in_games(history, SHORT)
    assert summary["preferred"] == switchers.KINDS[kind]
    assert summary["switches"] == (kind != "blending") and summary["fitted_to"] == "choices"
    if kind != "blending":
        truth = np.append(weights[0][history.played], weights[1][history.asked])
        assert truth[states.evidence < 0.2].mean() < 0.2 < 0.8 < truth[states.evidence > 0.8].mean()
        assert summary["states"]["bias"]["leaning"] < 0.3 < summary["states"]["evidence"]["leaning"]


def test_dwell_times_come_back_and_the_shuffle_removes_the_gain():
    table = switchers.estimates("persistent", seed=5, runs=10)
    summary, _ = switching_in_estimates(read_estimates(table)["persistent"])
    states = table.state.to_numpy().reshape(10, -1)
    for i, name in enumerate(["bias", "evidence"]):
        dwell = 1 / (states[:, 1:][states[:, :-1] == i] != i).mean()
        low, high = summary["states"][name]["dwell_interval"]
        assert low < dwell < high < 2 * low
    gains = summary["gains"]
    assert gains["hmm_over_shuffled"]["reliable"] and not gains["shuffled_over_pm"]["reliable"]


@pytest.mark.parametrize("fault", ["guesses", "noise by coherence"])
def test_an_observer_without_a_prior_does_not_pass_for_switching(fault):
    rows, rng = estimates(seed=0, runs=5), np.random.default_rng(0)
    kappa = 8 * (rng.random(len(rows)) > 0.05) if fault == "guesses" else 400 * rows.coherence**2
    rows["response"] = rows.stimulus + np.degrees(rng.vonmises(0, kappa))
    summary, _ = switching_in_estimates(rows)
    assert summary["preferred"] != "wm" and summary["reading"] == "single strategy"


def test_an_aborted_run_is_no_training_set():
    rows = estimates("blending", seed=1, runs=2)
    summary, _ = switching_in_estimates(rows[(rows.run == 1) | (rows.trial <= 3)])
    assert (summary["folds"], summary["gains"], summary["switches"]) == (0, {}, False)


def test_runs_that_differ_are_not_called_persistence():
    rows, rng = estimates(seed=0, runs=10, trials=60), np.random.default_rng(0)
    follows = rng.random(len(rows)) < np.where(rows.run % 2, 0.95, 0.05)
    rows["response"] = follows * rows.stimulus + np.degrees(rng.vonmises(0, 20, len(rows)))
    assert switching_in_estimates(rows)[0]["reading"] == "runs differ"


class Lapsing(Agent):
    def answer_policy(self, h):
        return 0.6 * super().answer_policy(h) + 0.1

    def sample_policy(self, h, available):
        return 0.6 * super().sample_policy(h, available) + 0.1


def test_one_fixed_mixture_is_told_from_two_states_by_its_probabilities():
    summary, _ = switching_in_games(simulate(Lapsing(0.4, 5, 5), SHORT, games=200), SHORT)
    assert (summary["preferred"], summary["reading"]) == ("pm", "sampling luck")


def test_a_habit_does_not_pass_for_switching():
    name = "evidence and own choices"
    agent = Strategy(MODELS[name], PLANTED[name] | {"log_theta": 2, "repeat_s": 2, "repeat_f": 2})
    summary, _ = switching_in_games(simulate(agent, SHORT, games=120, seed=0), SHORT)
    assert summary["uses_evidence"] and not summary["switches"]
    assert summary["rival"]["name"] == name and summary["rival"]["high"] < 0


def test_greedy_presses_are_drawn_again_from_their_probabilities():
    history = simulate(Agent(0.1, 0.5, 0.5), SHORT, games=2000)
    history.choices[:] = np.nan_to_num(history.sample_probs).argmax(-1)
    drawn = as_choices(history, np.random.default_rng(0))
    assert (drawn.choices == history.choices).all() and not drawn.sample_probs[
        ~history.played
    ].any()
    rows = history.played
    assert_allclose(
        (drawn.sample_probs * history.sample_probs)[rows].sum(),
        (history.sample_probs[rows] ** 2).sum(),
        rtol=0.02,
    )


DEGENERATE = {
    "the bias state is never used": lambda x: x.assign(response=x.stimulus + np.sin(x.index)),
    "every estimate is exact": lambda x: x.assign(response=x.stimulus),
    "every estimate is the prior's mean": lambda x: x.assign(response=0.0),
    "a run of one trial": lambda x: x[(x.run > 1) | (x.trial == 1)],
    "only runs of one trial": lambda x: x.assign(run=range(len(x)))[:25],
    "one run": lambda x: x.assign(run=1),
    "a run without responses": lambda x: x.assign(response=x.response.where(x.run > 1)),
    "constant inputs, opposite the prior": lambda x: x.assign(coherence=0.1, stimulus=-180.0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_estimates_give_finite_results(case):
    summary, states = switching_in_estimates(DEGENERATE[case](estimates(seed=0, runs=3, trials=30)))
    json.dumps(summary, allow_nan=False)
    assert states.evidence.between(0, 1).all()
    if "every" in case or "never" in case:
        assert not summary["switches"]
        assert summary["models"]["wm"]["parameters"]["capped"] == ("every" in case)


def test_peoples_estimates_reach_the_reference_optima_and_gains(outside_data):
    subjects = read_estimates(outside_data / "motion_estimates.csv")
    found = {name: switching_in_estimates(rows)[0] for name, rows in subjects.items()}
    reference = pd.read_csv(outside_data / "motion_reference_loglik.csv", index_col="subject")
    for name, row in reference.iterrows():
        assert_allclose([found[str(name)][model] for model in row.index], row, atol=0.1, rtol=0)
    total = together(list(found.values()))
    assert sum(x["runs"] for x in found.values()) == 388
    assert_allclose([total[x] for x in reference], [-86405.2, -73799.0, -71535.7], atol=1.2, rtol=0)
    gains = [total["gains"][x] for x in ("pm_over_wm", "hmm_over_pm", "shuffled_over_pm")]
    assert_allclose([x["value"] for x in gains], [0.151, 0.032, -0.003], atol=0.01)
    assert [x["positive"] for x in gains[:2]] == [12, 11]
