import numpy as np
import pytest
from numpy.testing import assert_allclose

from beliefprobe import probes
from beliefprobe.errors import InputError
from beliefprobe.probes import Sample

GAMES, ROUNDS = np.repeat(np.arange(100), 5), np.tile(np.arange(3, 8), 100)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_transfer_tells_a_shared_direction_from_a_rescaled_and_another_one(rng):
    y, (one, other) = rng.normal(size=(500, 2)), np.eye(20)[:4].reshape(2, 2, 20)
    codes = {"a": y @ one, "same": y @ one, "rescaled": 5 * y @ one + 9, "other": y @ other}
    samples = {
        name: Sample(x + 0.1 * rng.normal(size=x.shape), y, GAMES, ROUNDS)
        for name, x in codes.items()
    }
    table = probes.transfer(samples).set_index(["train", "test"])
    own = probes.sweep([samples["a"].x], y, GAMES, rounds=ROUNDS)
    assert table.r2["a", "a"] == pytest.approx(own.r2[0], abs=1e-9)
    assert table.r2["a", "same"] > 0.95
    assert table.r["a", "rescaled"] > 0.99 and table.r2["a", "rescaled"] < -10
    assert table.r_high["a", "other"] < 0.9 and abs(table.r2["a", "other"]) < 0.05


def test_a_game_is_never_tested_by_a_probe_that_saw_it_in_another_condition(rng):
    fingerprint, y = rng.normal(size=(100, 300))[GAMES], rng.normal(size=(100, 1))[GAMES]
    shorter = ROUNDS <= 3 + GAMES % 5  # Other lengths would deal other folds.
    samples = {
        "whole": Sample(lambda: fingerprint, y, GAMES, ROUNDS),
        "part": Sample(*(x[shorter] for x in (fingerprint, y, GAMES, ROUNDS))),
    }
    assert probes.transfer(samples).r2.max() < 0.1


def test_a_learning_curve_climbs_to_the_sweep(rng):
    x = rng.normal(size=(500, 100))
    y = x.mean(1) + 0.03 * rng.normal(size=500)
    curve = probes.learning_curve(Sample(x, y, GAMES, ROUNDS))
    assert curve.games.tolist() == [20, 40, 80]
    assert curve.r2.is_monotonic_increasing and curve.high[0] < curve.low[2]
    assert_allclose(curve.r2[2], probes.sweep([x], y, GAMES, rounds=ROUNDS).r2[0], atol=0.01)


def test_held_out_probes_reproduce_the_best_score(rng):
    x, y = rng.normal(size=(500, 2, 30)), rng.normal(size=(500, 2))
    x[:, 1, :2] += y
    decoding = probes.decode(x, {"other": y[:, 0], "y": y}, GAMES)
    guesses = decoding.probes["activations"]["y"].predict(x.swapaxes(0, 1), GAMES)
    fold = probes.assign_folds(GAMES)
    means = np.stack([y[fold != i].mean(0) for i in range(5)])[fold]
    r2 = 1 - np.square(y - guesses).sum() / np.square(y - means).sum()
    assert decoding.best.r2[1] == pytest.approx(r2, abs=1e-9)


def test_a_control_is_matched_by_layer_and_gets_its_own_best(rng):
    x, y = rng.normal(size=(500, 2, 10)), rng.normal(size=500)
    x[:, 1, 0] += 3 * y
    decoding = probes.decode(x, {"y": y}, GAMES, controls={"mirror": x[:, ::-1]})
    assert_allclose(decoding.layers.mirror, decoding.layers.r2[::-1])
    assert_allclose(decoding.best[["gain_mirror_low", "gain_mirror_high"]], 0, atol=1e-12)
    with pytest.raises(InputError, match="short has 1 layers"):
        probes.decode(x, {"y": y}, GAMES, controls={"short": x[:, :1]})


def test_a_classifier_is_right_with_any_of_the_tied_classes(rng):
    counts = rng.integers(2, size=(500, 4))
    tied = counts == counts.max(1, keepdims=True)
    x = np.stack([rng.normal(size=(500, 4)), counts], axis=1)
    shares = {"map": tied / tied.sum(1, keepdims=True)}
    table = probes.decode(x, shares, GAMES, rounds=ROUNDS, classes=["map"]).classified.layers
    assert table.accuracy[1] == 1
    assert_allclose([table.accuracy[0], *table.shuffled], tied.mean(), atol=0.07)


@pytest.mark.parametrize("slope", [0, 0.6])
def test_the_twins_slope_is_the_share_that_is_decoded(rng, slope):
    predicted = rng.normal(size=(300, 4))
    found = probes.twin_slope(slope * predicted + rng.normal(size=(300, 4)), predicted)
    assert slope - 0.15 < found["low"] < slope < found["high"] < slope + 0.15
