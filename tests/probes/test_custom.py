"""Probes that are any scikit-learn estimator, and layers with heads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC

from beliefprobe import probes
from beliefprobe.errors import InputError

GAMES, ROUNDS = np.arange(240) // 4, np.arange(240) % 4 + 3
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(240, 2, 3)), RNG.normal(size=(240, 2))


@pytest.mark.parametrize("rounds", [None, ROUNDS])
def test_scikit_learns_ridge_gives_all_the_tables_of_ours(rounds):
    y = (X[:, 1, :2] + NOISE) * ROUNDS[:, None]
    options = {"rounds": rounds, "baselines": {"noise": NOISE}, "controls": {"other": X[::-1]}}
    ours = probes.decode(X, {"y": y}, GAMES, alphas=[30], **options)
    theirs = probes.decode(X, {"y": y}, GAMES, estimator=Ridge(30), **options)
    for table in ("layers", "best", "rounds"):
        assert_frame_equal(getattr(theirs, table), getattr(ours, table), atol=1e-9)
    assert "other" in ours.rounds and ours.rounds.other.max() < ours.rounds.r2.max()


@pytest.mark.parametrize("estimator", [SVR(), ExtraTreesRegressor(10)])
def test_a_nonlinear_probe_finds_a_nonlinear_code_in_its_layer_alone_and_repeats(estimator):
    y = np.abs(X[:, 1, :2])
    found = probes.sweep(X, y, GAMES, rounds=ROUNDS, estimator=estimator)
    assert found.r2[0] < 0.05 and found.low[1] > 0.6 > 0.05 > probes.sweep(X, y, GAMES).r2.max()
    assert_frame_equal(found, probes.sweep(X, y, GAMES, rounds=ROUNDS, estimator=estimator))


def test_an_estimator_that_memorises_games_gains_nothing():
    x, y = X[GAMES] + 0.01 * X, NOISE[GAMES]
    assert probes.sweep(x, y, np.arange(240), estimator=KNeighborsRegressor(1)).r2.min() > 0.9
    assert probes.sweep(x, y, GAMES, estimator=KNeighborsRegressor(1)).r2.max() < 0


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_a_classifiers_accuracy_is_scikit_learns_on_the_same_folds(estimator):
    labels = np.array(["a", "b", "c"])[(X[:, 1] + NOISE[:, :1] * X[:, 0]).argmax(1)]
    folds = PredefinedSplit(probes.assign_folds(GAMES))
    whole = make_pipeline(StandardScaler(), estimator)
    right = [(cross_val_predict(whole, X[:, i], labels, cv=folds) == labels).mean() for i in (0, 1)]
    found = probes.sweep(X, labels, GAMES, estimator=estimator)
    assert list(found) == ["layer", "accuracy", "low", "high"]
    assert_allclose(found.accuracy, right)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (LogisticRegression(), "needs a label"),
        (PCA(), "regressor or classifier"),
        (Ridge, "regressor or classifier"),
        (Ridge(-1), "The estimator failed"),
    ],
)
def test_an_estimator_that_cannot_serve_is_refused(estimator, cause):
    with pytest.raises(InputError, match=cause):
        probes.sweep(X, NOISE[:, 0], GAMES, estimator=estimator)


def test_each_head_gets_the_probe_that_it_would_get_alone():
    z = RNG.normal(size=(240, 2, 3, 4))
    y = z[:, 1, 2, 0] + 0.1 * NOISE[:, 0]
    found = probes.sweep(list(z.swapaxes(0, 1)), y, GAMES, numbers=[4, 8])
    assert found[["layer", "head"]].values.tolist() == [[i, j] for i in (4, 8) for j in range(3)]
    assert_allclose(found.r2, probes.sweep(z.reshape(240, 6, 4), y, GAMES).r2)
    assert probes.decode(z, {"y": y}, GAMES).best.loc[0, ["layer", "head"]].tolist() == [1, 2]
    with pytest.raises(InputError, match="a control needs those of x"):
        probes.decode(z, {"y": y}, GAMES, controls={"other": X})
