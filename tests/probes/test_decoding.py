import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from beliefprobe import probes
from beliefprobe.errors import InputError
from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.probes.design import other_games
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons.task import Buttons


def problem(width, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(40, size=300)
    x = rng.normal(size=(300, width)) * rng.lognormal(size=width) + rng.normal(size=width)
    x[:, 0] += 1e5
    x[:, 1] = 7
    return x, x[:, 2:5] + rng.normal(size=(300, 3)), groups


def held_out_r2(estimator_for, x, y, fold):
    errors = totals = 0
    for train, test in PredefinedSplit(fold).split():
        guess = estimator_for(fold[train]).fit(x[train], y[train]).predict(x[test])
        errors += np.sum((y[test] - guess) ** 2)
        totals += np.sum((y[test] - y[train].mean(0)) ** 2)
    return 1 - errors / totals


def played(beta, games=400):
    agent = Agent(beta, 0, 1, log_theta=3)
    history = simulate(agent, Game(), games=games)
    game, column = np.nonzero(history.played)
    h = Remembered(Buttons(Game()), agent).targets(history, "outcome")["h"]
    return h, game, column + 1, Buttons(Game()).baselines(history, "outcome")


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("alpha", [0.1, 300])
@pytest.mark.parametrize("width", [20, 200, 500])  # Primal; dual on inner folds; dual throughout.
def test_one_penalty_equals_scikit_learn(width, alpha, standardise, device):
    x, y, groups = problem(width)
    ridge = make_pipeline(StandardScaler(with_std=standardise), Ridge(alpha, solver="svd"))
    expected = held_out_r2(lambda _: ridge, x, y, probes.assign_folds(groups))
    ours = probes.sweep(
        x[:, None], y, groups, alphas=[alpha], standardise=standardise, device=device
    )
    assert ours.r2[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_the_nested_choice_equals_a_grid_search(seed):
    (x, y, groups), alphas = problem(100, seed), [0.1, 3, 10, 30, 100, 1000]

    def search(inner):
        def squares(model, x, y):
            return -np.sum((model.predict(x) - y) ** 2)

        ridge = make_pipeline(StandardScaler(), Ridge())
        return GridSearchCV(
            ridge, {"ridge__alpha": alphas}, scoring=squares, cv=PredefinedSplit(inner)
        )

    expected = held_out_r2(search, x, y, probes.assign_folds(groups))
    assert probes.sweep(x[:, None], y, groups, alphas=alphas).r2[0] == pytest.approx(
        expected, abs=1e-7
    )


def test_scoring_within_rounds_equals_its_slow_twin():
    (x, y, groups), rounds = problem(8), np.arange(300) % 3 + 3
    y, fold = y * rounds[:, None] ** 2, probes.assign_folds(groups)

    def predict(train, test):
        """Centred targets and predictions for the test rows."""
        xs, ys, scale = x.copy(), y.copy(), np.ones((300, 1))
        for rows in (rounds == r for r in (3, 4, 5)):
            xs[rows] -= x[rows & train].mean(0)
            ys[rows] -= y[rows & train].mean(0)
            scale[rows] = np.linalg.norm(ys[rows & train]) / np.sqrt(np.sum(rows & train))
        model = make_pipeline(StandardScaler(), Ridge(50)).fit(xs[train], (ys / scale)[train])
        return np.stack([ys, model.predict(xs) * scale]) * test[:, None]

    errors, totals = np.zeros(3), np.zeros(3)
    for k in range(5):
        inner = sum(predict((fold != k) & (fold != j), fold == j) for j in range(5) if j != k)
        outer = predict(fold != k, fold == k)
        for i, rows in enumerate(rounds == r for r in (3, 4, 5)):
            gain = max(0, inner[:, rows].prod(0).sum() / np.sum(inner[1, rows] ** 2))
            errors[i] += np.sum((outer[0, rows] - gain * outer[1, rows]) ** 2)
            totals[i] += np.sum(outer[0, rows] ** 2)
    ours = probes.sweep(x[:, None], y, groups, rounds=rounds, alphas=[50])
    assert ours.r2[0] == pytest.approx(np.mean(1 - errors / totals), abs=1e-7)


@pytest.mark.parametrize("within_round", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_games_fingerprint_decodes_nothing(seed, within_round):
    h, game, round, _ = played(0, games=140)
    x = np.random.default_rng(seed).normal(size=(140, 200))[game]
    by_row = cross_val_predict(Ridge(), x, h, cv=PredefinedSplit(np.arange(len(h)) % 5))
    assert 1 - np.mean((by_row - h) ** 2) / h.var() > 0.4  # What a split by rows would report.
    assert probes.sweep(x[:, None], h, game, rounds=round if within_round else None).r2[0] <= 0.02


@pytest.mark.parametrize("beta", [-0.4, 0, 0.5])
def test_a_planted_code_is_found_in_its_layers_and_beats_the_baselines(beta):
    (h, game, round, baselines), rng = played(beta), np.random.default_rng(0)
    x = rng.normal(size=(len(h), 3, 30))
    x[:, 1] += 10 * h @ rng.normal(size=(4, 30))
    x[:, 2] = x[:, 1, ::-1]
    result = probes.decode(x, {"h": h}, game, rounds=round, baselines=baselines)
    best = result.best.iloc[0]
    assert result.layers.r2[0] < 0.02
    assert not result.layers.tied[0]
    assert result.layers.tied[best.layer]
    assert best.low > 0.9
    assert abs(best.shuffled) < 0.05
    assert min(best.gain_last_observation_low, best.gain_own_choices_low) > 0.15
    assert result.rounds["round"].unique().tolist() == list(range(3, 16))


def test_a_code_of_the_last_observation_does_not_beat_that_baseline():
    h, game, round, baselines = played(0.3)
    x = baselines["last_observation"] @ np.random.default_rng(0).normal(size=(12, 30))
    best = probes.decode([x], {"h": h}, game, rounds=round, baselines=baselines).best.iloc[0]
    assert best.gain_shuffled_low > 0.2
    assert_allclose(best.gain_last_observation, 0, atol=0.01)


def test_the_best_layer_is_not_chosen_on_the_held_out_games():
    rng = np.random.default_rng(0)
    y, game = rng.normal(size=(60, 20)), np.arange(60)
    result = probes.decode(rng.normal(size=(60, 40, 3)), dict(enumerate(y.T)), game, shuffled=False)
    assert result.best.r2.mean() < 0 < 0.05 < result.layers.groupby("target").r2.max().mean()


def test_shuffling_swaps_whole_games_within_rounds():
    _, game, round, _ = played(0)
    partner = other_games(game, round)
    assert sorted(partner) == list(range(len(game)))
    assert (round[partner] == round).all()
    assert (game[partner] != game).all()
    assert len(set(zip(game, game[partner], strict=True))) < 400 + 15


def test_layers_are_held_one_at_a_time():
    x, y, groups = problem(10)
    alive = []

    def layers():
        for _ in range(5):
            assert sum(ref() is not None for ref in alive) <= 1
            alive.append(weakref.ref(layer := x.copy()))
            yield layer

    assert len(probes.sweep(layers(), y, groups)) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, g: (x, y, g), r"\(row, layer, d_model\)"),
        (lambda x, y, g: ([x[1:]], y, g), "Layer 0 has shape"),
        (lambda x, y, g: ([x, x * np.nan], y, g), "Layer 1 holds NaN"),
        (lambda x, y, g: ([x], y * 0 + 0.1, g), "constant"),
        (lambda x, y, g: ([x], y, g % 4), "at least 10 games"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        probes.sweep(*change(*problem(10)))
