import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from beliefprobe.stats import FOLDS, Estimate, bootstrap, flatten, jackknife, mean, means
from beliefprobe.stats.folds import training_sets


def of_games(values, rng):
    """Each game repeats its value in five rows, which must not count as independent."""
    return mean(5 * values, np.full(len(values), 5), rng)


def shared(values, rng):
    counts = bootstrap.shared_resamples(len(values), int(rng.integers(1000)))
    return bootstrap.with_interval(counts @ values / len(values))


def of_few(values, rng):
    return bootstrap.mean_of_few(values, seed=0)


def left_out(values, rng):
    return jackknife(np.append(values.mean(), (values.sum() - values) / (len(values) - 1)))


@pytest.mark.parametrize(
    ("method", "units"), [(of_games, 60), (shared, 60), (of_few, 4), (left_out, 4)]
)
def test_intervals_cover_a_planted_mean(method, units):
    rng = np.random.default_rng(0)
    _, low, high = np.transpose([method(rng.normal(3, 1, units), rng) for _ in range(200)])
    assert 0.9 <= np.mean((low < 3) & (high > 3)) <= 0.985


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=7)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert_allclose(left_out(values, None), [values.mean(), *expected])


def test_one_unit_gives_no_interval():
    alone = bootstrap.mean_of_few(np.array([2.0]), seed=0)
    for found in (alone, jackknife(np.array([2.0, 1.0]))):
        assert_array_equal(found, [2, np.nan, np.nan])


def test_means_share_their_resamples_and_need_rows():
    rng, rows = np.random.default_rng(0), np.ones(30)
    x = rng.normal(size=30)
    found = means({"x": (x, rows), "twice": (2 * x, rows), "empty": (x, 0 * rows)}, rng)
    assert_allclose(found["twice"], 2 * np.array(found["x"]))
    assert found["empty"] is None


def test_both_kinds_of_resample_keep_their_published_draws():
    rng, twin = np.random.default_rng(3), np.random.default_rng(3)
    for _ in range(3):
        expected = np.bincount(twin.integers(7, size=7), minlength=7)
        assert_array_equal(bootstrap.resample(7, rng), expected)
    expected = np.random.default_rng(3).multinomial(7, [1 / 7] * 7, 1000)
    assert_array_equal(bootstrap.shared_resamples(7, 3), [np.ones(7), *expected])


def test_each_split_holds_every_game_out_once():
    held_out = 1 - training_sets(23, np.random.default_rng(0), splits=2).reshape(2, FOLDS, 23)
    assert (held_out.sum(1) == 1).all()
    assert set(held_out.sum(2).ravel()) == {4, 5}


def test_what_is_unknown_is_flattened_to_none():
    given = {"a": Estimate(1, 0, 3).within(0, 2), "b": Estimate(1, np.nan, np.nan), "c": None}
    intervals = {"a_interval": [0, 2], "b_interval": None, "c_interval": None}
    assert flatten(given) == {"a": 1, "b": 1, "c": None} | intervals
