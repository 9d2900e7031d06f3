import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from beliefprobe import probes
from beliefprobe.errors import InputError


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    games, rounds = np.repeat(np.arange(50), 4), np.tile(np.arange(3, 7), 50)
    x = rng.normal(size=(200, 12)) * rng.lognormal(size=12) + 100
    return x, x[:, :3] / x[:, :3].std(0) + 0.3 * rng.normal(size=(200, 3)), games, rounds


@parametrize_with_checks([probes.Probe(device="cpu"), probes.Classifier(device="cpu")])
def test_scikit_learn_accepts_the_estimators(estimator, check):
    check(estimator)


def test_a_probe_is_scikit_learns_ridge(rows, device):
    x, y, games, _ = rows
    ours = probes.Probe([30], device=device).fit(x, y, games)
    theirs = make_pipeline(StandardScaler(), Ridge(30)).fit(x, y)
    assert_allclose(ours.predict(x + 1), theirs.predict(x + 1), rtol=1e-8)
    assert_allclose(ours.coef_, theirs[1].coef_ / theirs[0].scale_, rtol=1e-8)


def test_a_classifier_is_scikit_learns_ridge_classifier(rows):
    x, y, games, _ = rows
    names = np.array(["A", "B", "C"])[(y - y.mean(0)).argmax(1)]
    theirs = make_pipeline(StandardScaler(), RidgeClassifier(30)).fit(x, names)
    assert_array_equal(probes.Classifier([30]).fit(x, names, games).predict(x), theirs.predict(x))


def test_it_works_in_a_grouped_cross_validation(rows):
    x, y, games, _ = rows
    options = {"groups": games, "cv": GroupKFold(), "params": {"groups": games}}
    assert cross_val_score(clone(probes.Probe()), x, y, **options).min() > 0.8


def test_each_round_gets_its_own_gain(rows):
    x, y, games, rounds = rows
    y = (y - y.mean(0)) * 10.0 ** rounds[:, None]
    probe = probes.Probe().fit(torch.tensor(x, requires_grad=True), y, games, rounds)
    assert probe.score(x, y, rounds) > 0.85
    for unknown in (None, 9):
        with pytest.raises(InputError, match="rounds 3 to 6"):
            probe.predict(x, unknown)


@pytest.mark.parametrize("with_rounds", [False, True])
@pytest.mark.parametrize("kind", [probes.Probe, probes.Classifier])
def test_a_saved_probe_predicts_the_same(rows, tmp_path, kind, with_rounds):
    x, y, games, rounds = rows
    y, rounds = np.where(y[:, 0] > y[:, 0].mean(), 1, 7), rounds if with_rounds else None
    probe = kind(about={"layer": 3}).fit(x, y, games, rounds)
    probe.save(tmp_path / "probe.safetensors")
    loaded = probes.load(tmp_path / "probe.safetensors")
    assert (type(loaded), loaded.about) == (kind, {"layer": 3})
    assert_array_equal(loaded.predict(x, rounds), probe.predict(x, rounds))
    with pytest.raises(InputError, match="expecting 12 features"):
        loaded.predict(x[:, 1:], rounds)


def test_other_files_are_neither_loaded_nor_replaced(rows, tmp_path):
    (tmp_path / "text").write_text("not tensors")
    save_file({"weights": np.ones(3)}, tmp_path / "model")
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="not a probe"):
            probes.load(path)
        with pytest.raises(FileExistsError, match="not a probe"):
            probes.Probe().fit(*rows).save(path)
