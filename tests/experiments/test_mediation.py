"""The statistics of patching, on simulated patches."""

import ladder
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from beliefprobe.experiments.expectations import expected_change, predictions
from beliefprobe.experiments.mediation import agreement, slopes
from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.probes.directions import Subspace
from beliefprobe.study.analyses.patch.result import Mediated
from beliefprobe.study.analyses.patch.text import describe_mediation
from beliefprobe.study.ladder import claims
from beliefprobe.tasks import Agent, Game, simulate
from beliefprobe.tasks.buttons.counterfactuals import interchange_pairs
from beliefprobe.tasks.buttons.task import Buttons


def test_a_subspace_that_is_one_of_the_permuted_is_seldom_used():
    verdicts = [ladder.patches(0, seed, games=80)["causally_used"] for seed in range(12)]
    assert verdicts.count("pass") <= 1
    assert ladder.patches(0.4, 0, games=80)["causally_used"] == "pass"


@pytest.mark.parametrize(
    ("dominant", "verdict"),
    [
        ({"whole": 0.9, "share": 0.95, "rest": 0.05}, "pass"),
        ({"whole": 0.9, "share": 0.6, "rest": 0.05}, "fail"),
        ({"whole": 0.9, "share": 0.95, "rest": 0.6}, "fail"),  # Another copy would do as well.
        ({"whole": 0.001, "share": 0.95, "rest": 0.05}, "fail"),
        (None, "fail"),
    ],
)
def test_where_h_is_most_of_what_varies_its_complement_must_carry_little(dominant, verdict):
    def found(values):
        intervals = {f"{name}_interval": [x - 0.01, x + 0.01] for name, x in values.items()}
        place = {"site": "answer", "layer": 1, "lags": [{"lag": 0, "slope": 0.8}]}
        return values | intervals | place | {"pairs": 50, "permutations": 19, "variance": 0.9}

    tied = {"subspace": 0.8, "random": 0, "permuted": 0.85, "lead": 0.8, "margin": -0.05}
    mediation = found(tied) | {"dominant": dominant and found(dominant)}
    claim = claims.causally_used(
        ladder.identified(200), Mediated(**mediation), claims.Claim("pass", "")
    )
    assert claim.verdict == verdict


@pytest.mark.parametrize(
    ("by_lag", "caveat"),
    [([0.5], "Only the latest"), ([0.5, 0.1], "far more"), ([0.5, 0.4], None), ([0, -0.01], None)],
)
def test_a_subspace_that_may_hold_the_latest_round_alone_is_called_so(by_lag, caveat):
    found = {"site": "answer", "layer": 1, "permutations": 19, "pairs": 50, "dominant": None}
    for name in ("subspace", "random", "permuted", "lead", "margin"):
        found |= {name: 0.5, f"{name}_interval": [0.4, 0.6]}
    lags = [{"lag": lag, "slope": slope} for lag, slope in enumerate(by_lag)]
    sentence = describe_mediation(Mediated(**found, lags=lags))
    assert caveat in sentence if caveat else "latest" not in sentence


@pytest.mark.parametrize("seed", range(3))
def test_slopes_are_least_squares_through_the_origin(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"game": rng.permutation(60), "lag": rng.integers(3, size=60)})
    table["predicted"] = rng.normal(size=60)
    table["observed"] = table.predicted * table.lag + rng.normal(0, 0.1, 60)
    found = slopes(table, ["lag"], seed=seed)
    expected = [
        np.linalg.lstsq(x[["predicted"]], x.observed)[0][0] for _, x in table.groupby("lag")
    ]
    assert_allclose(found.slope, expected)
    assert ((found.low < found.slope) & (found.slope < found.high)).all()


def test_a_memory_of_one_round_has_a_slope_at_lag_0_and_none_later():
    game, agent = Game(), Agent(1, 0, 2, log_theta=4)
    pairs = interchange_pairs(simulate(agent, game, games=40), 40, lag=3, swap=False, seed=0)
    along, predicted = predictions(
        task := Buttons(game), pairs, expected_change(Remembered(task, agent), pairs, "h", None)
    )
    assert_allclose(np.linalg.norm(along, axis=1), 1)
    table = pd.DataFrame({"game": pairs.real.games, "lag": pairs.lags, "predicted": predicted})
    found = slopes(table.assign(observed=predicted + 1e-6), ["lag"], seed=0)
    assert found.slope[0] == pytest.approx(1)
    assert found[["slope", "low", "high"]][1:].isna().all(axis=None)


def test_a_subspace_finds_planted_directions_and_the_permuted_ones_do_not():
    rng, (games, rounds) = np.random.default_rng(0), np.indices((200, 5)).reshape(2, -1)
    y = rng.normal(size=(1000, 2))
    x = np.hstack([3 * y, rng.normal(size=(1000, 18))]) + 100 * rounds[:, None]
    found = Subspace.encoding(x, y * 10.0 ** rounds[:, None], rounds, games, seed=0)
    assert_allclose(found.directions, 3 * np.eye(20)[:2], atol=0.15)
    assert found.variance == pytest.approx(0.5, abs=0.03)
    assert found.permuted.shape == (19, 2, 20) and np.abs(found.permuted).max() < 0.5
    assert len(np.unique(found.permuted, axis=0)) == 19


@pytest.mark.parametrize(
    ("share", "beyond", "verdict"),
    [(1, "pass", "pass"), (0.15, "pass", "fail"), (1, "fail", "fail")],
)
def test_another_latent_is_used_only_if_it_predicts_the_flips(share, beyond, verdict):
    """With a `share` below 1, the answers follow only some of the flips that move the latent."""
    rng, fit = np.random.default_rng(0), ladder.identified(200)
    table = pd.DataFrame(
        {"game": range(100), "patch": "text", "predicted": rng.normal(2, 0.3, 100)}
    )
    table["observed"] = 3 * table.predicted * (rng.random(100) < share)
    needs = claims.vouching(fit, claims.Claim(beyond, ""), agreement(table, seed=0))
    found = {"site": "answer", "layer": 1, "permutations": 19, "pairs": 50, "dominant": None}
    for name in ("subspace", "random", "permuted", "lead", "margin"):
        found |= {name: 0.5, f"{name}_interval": [0.4, 0.6]}
    mediation, subject = Mediated(**found, lags=[{"slope": 0.5}]), claims.Subject("p")
    assert (
        claims.causally_used(fit, mediation, claims.Claim("pass", ""), subject, needs).verdict
        == verdict
    )
