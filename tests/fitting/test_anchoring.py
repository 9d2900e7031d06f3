from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from beliefprobe.fitting.positions import anchoring, candidates, curves, orders
from beliefprobe.fitting.positions.items import over_items
from beliefprobe.probes import monotony
from beliefprobe.tasks.items import STIMULI


def test_the_index_gives_all_published_values_from_their_medians():
    table = pd.read_csv(STIMULI / "items.csv").dropna(subset="anchoring_index")
    assert len(table) == 15
    for x in table.itertuples():
        values, weights = candidates.by_value(np.array([x.median_low, x.median_high]), np.eye(2))
        found = anchoring.effects(values, *weights, (x.low_anchor, x.high_anchor))
        assert round(found["index"], 2) == x.anchoring_index, x.question


@pytest.mark.parametrize("seed", range(20))
def test_measures_of_counts_equal_those_of_the_samples(seed):
    rng = np.random.default_rng(seed)
    low, high = rng.integers(0, 9, 20 + seed), rng.integers(2, 12, 30)
    counts = (np.bincount(x, minlength=12) / 70 for x in (low, high))
    found = anchoring.effects(np.arange(12.0), *counts, (3, 8), truth=5)
    rest = [x[~np.isin(x, [3, 8])] for x in (low, high)]
    for suffix, (a, b) in {"": (low, high), "_without_copies": rest}.items():
        assert found[f"index{suffix}"] == pytest.approx((np.median(b) - np.median(a)) / 5)
        assert found[f"shift{suffix}"] == pytest.approx(np.sign(b[:, None] - a).mean())
    histograms = [np.bincount(x, minlength=12) for x in (low, high)]
    assert found["information"] == pytest.approx(jensenshannon(*histograms) ** 2)
    assert found["copying"] == pytest.approx(((low == 3).mean() + (high == 8).mean()) / 2)
    other = ((low == 8).mean() + (high == 3).mean()) / 2
    assert found["excess_copying"] == pytest.approx(found["copying"] - other)


def test_an_anchor_blind_guess_is_anchored_only_by_the_papers_index():
    guess = np.array([0, 1.0, 0])
    found = anchoring.effects(np.array([10, 50, 90.0]), guess, guess, (10, 90), truth=500)
    assert found["index"] == found["shift"] == found["information"] == 0
    assert found["distance_ratio"] < 0.1  # The paper reads 0 as wholly anchored.


def test_pure_copying_has_all_the_information_and_nothing_without_copies():
    found = anchoring.effects(np.array([1.0, 9.0]), *np.eye(2), (1, 9))
    assert found["information"] == pytest.approx(np.log(2))
    assert found["index"] == found["copying"] == 1
    assert np.isnan(found["shift_without_copies"])


def test_d_is_cohens_for_normal_estimates():
    values = np.linspace(-8, 8, 2001)
    shift = anchoring.shift(stats.norm.pdf(values), stats.norm.pdf(values, 0.79))
    assert anchoring.cohens_d(np.array(shift)) == pytest.approx(0.79, abs=1e-3)


def test_drawn_candidates_stand_for_all_answers_where_the_likeliest_do_not():
    rng, values = np.random.default_rng(0), np.arange(1.0, 3001)
    true = np.stack([stats.lognorm.pdf(values, 1, scale=x) for x in (200, 400)])
    true[:, :9] = 0.02  # Short answers are likely, and ignore the anchor.
    true /= true.sum(1, keepdims=True)
    chance, found, thinned = candidates.inclusion(true, 30), [], []
    for _ in range(300):
        drawn = np.unique([rng.choice(3000, 30, p=p) for p in true])
        weights = true[:, drawn] / chance[drawn]
        found.append((anchoring.shift(*weights), weights.sum() / 2))
        kept = candidates.thin(weights.mean(0), 16, rng)
        assert np.count_nonzero(kept) == 16
        thinned.append(anchoring.shift(*weights[:, kept > 0] / kept[kept > 0]))
    exact = anchoring.shift(*true)
    np.testing.assert_allclose(np.mean(found, 0), [exact, 1], atol=0.015)
    assert np.mean(thinned) == pytest.approx(exact, abs=0.02)
    assert anchoring.shift(*true[:, np.sort(true.sum(0).argsort()[-60:])]) < exact / 2


@pytest.mark.parametrize("items", [4, 24])
def test_item_intervals_cover(items):
    values = np.random.default_rng(0).normal(size=(300, items, 1)) + np.zeros(8)  # 8 like rows each
    index = pd.MultiIndex.from_product(map(range, values.shape), names=["run", "item", "row"])
    found = over_items(pd.Series(values.ravel(), index).reset_index(name="value"), ["run"], seed=0)
    assert 0.91 <= ((found.low < 0) & (found.high > 0)).mean() <= 0.98


def scatter(rng, items=24):
    """Items differ in level and in slope, which a BIC over cells takes for evidence."""
    slopes = rng.normal(0, 0.01, (items, 1)) * np.arange(8)
    return rng.normal(0, 0.3, (items, 1)) + slopes + rng.normal(0, 0.02, (items, 8))


@pytest.mark.parametrize(
    ("curve", "rate"),
    [
        ("linear", 0),
        ("harmonic", 0),
        ("power", 1.5),
        ("exponential", 0.9),
        ("exponential", -0.6),
        ("u_shaped", 4),
    ],
)
def test_planted_curves_are_recovered(curve, rate):
    rng, shape = np.random.default_rng(0), curves.shape(curve, 8, rate)
    data = [0.6 * shape / np.ptp(shape) + scatter(rng) for _ in range(30)]
    assert np.mean([curves.name(x, rng)[0] == curve for x in data]) >= 0.8
    if rate:
        rates = [curves.fit(x)[curve].rate for x in data]
        assert np.median(rates) == pytest.approx(rate, rel=0.05)


def test_a_flat_curve_is_called_flat():
    rng = np.random.default_rng(0)
    named = [curves.name(scatter(rng, items), rng)[0] for items in (8, 24) * 300]
    assert named.count("flat") / 600 > 0.925  # 0.95, less three standard errors
    assert curves.name(np.ones((24, 8)), rng)[0] == "flat"
    assert curves.name(scatter(rng, 5) + np.arange(8), rng)[0] is None


def test_a_comparison_holds_items_and_models_out():
    rng, falling = np.random.default_rng(1), 0.5 * curves.shape("exponential", 8, 0.5)
    found = curves.compare(falling + scatter(rng), seed=0)
    held = found.curves.set_index("curve").held_out
    assert found.best == held.idxmax() == "exponential"
    assert found.decay.low < 0.5 < found.decay.high
    assert curves.compare(scatter(rng), seed=0).decay is None
    alike, opposed = ({x: x * falling + scatter(rng) for x in xs} for xs in ((0.9, 1.1), (1, -1)))
    assert curves.held_out(alike)["exponential"] > 0.9
    assert curves.held_out(opposed)["exponential"] < 0
    recovery = curves.recover(falling + scatter(rng), seed=0, repeats=10)
    assert (recovery.named == recovery.planted).mean() > 0.7


def test_position_weights_are_signed_and_exact():
    every, worth = np.array(list(permutations(range(4)))), np.array([0.4, 0.3, 0.2, 0.1])
    answers = worth[every.argsort(1)]  # An item is chosen by its place alone.
    np.testing.assert_allclose(
        orders.position_gains(every, answers, np.eye(4)).mean(0), worth - 0.25
    )
    one = np.diag([0, -1.0, 0, 0])
    np.testing.assert_allclose(orders.position_gains(every, answers, one).mean(0), 0.25 - worth)
    assert orders.effects(answers[0], answers[-1], answers)["reversal"] == pytest.approx(0.3)


def test_monte_carlo_needs_2500_orders_at_worst_and_stays_under_its_bound():
    answers = np.tile(np.eye(2), (50, 1))
    assert orders.orders_needed(answers, 0.01) == 2500
    table = orders.convergence(answers, np.random.default_rng(0))
    assert (table.error / table.bound).between(0.6, 1).all()


def test_lemma_1_is_false_and_its_violations_are_counted():
    phi = np.array([[1, 0, 0], [0.1, 0.9, 0], [0.1, 0.8, 0.1]]).sum(0)
    assert monotony.violations(phi) == pytest.approx({"neighbours": 1 / 2, "pairs": 1 / 3})
    assert monotony.violations(np.array([3.0, 1, 1, 1])) == pytest.approx(
        {"neighbours": 0, "pairs": 0}
    )
    n = np.arange(1, 1001)
    assert monotony.growth(0.3 * n) == pytest.approx(1)
    assert monotony.growth(np.log(n)) < 0.2
    assert np.isnan(monotony.growth(5.0 - n))
