import numpy as np
import pytest
from numpy.testing import assert_allclose

from beliefprobe import probes
from beliefprobe.probes.design import TooFewGamesError


def one_round(seed, games=60, positions=3):
    rng = np.random.default_rng(seed)
    inputs, nuisance = rng.normal(size=(2, games, positions, 2))
    return rng, inputs, nuisance, np.arange(games), np.full(games, positions)


@pytest.mark.parametrize("seed", range(3))
def test_the_gains_equal_leaving_each_game_out_in_turn(seed):
    rng, inputs, nuisance, games, rounds = one_round(seed)
    x = inputs[:, 0] @ rng.normal(size=(2, 5)) + nuisance[:, 1, :1] + rng.normal(size=(60, 5))
    ours = probes.Encoder(inputs, games, rounds, nuisance=nuisance).measure(x).kernel.cells[0, 2]

    x = (x - x.mean(0)) / x.std(0)
    white = inputs @ np.linalg.cholesky(np.linalg.inv(np.cov(inputs.reshape(-1, 2).T, bias=True)))
    design = np.hstack([white.reshape(60, -1), nuisance.reshape(60, -1), np.ones((60, 1))])
    products = sum(
        np.outer(np.linalg.pinv(design)[:, i], x[i])
        * np.linalg.lstsq(design[games != i], x[games != i])[0]
        for i in games
    )
    assert_allclose(ours[::-1], products[:6].reshape(3, -1).sum(1) / 5, atol=1e-10)


def test_noise_has_no_gain_and_its_interval_says_so():
    found = []
    for seed in range(60):
        rng, inputs, nuisance, games, rounds = one_round(seed)
        encoder = probes.Encoder(inputs, games, rounds, nuisance=nuisance)
        found.append(encoder.measure(rng.normal(size=(60, 20))).variance)
    value, low, _ = np.transpose(found)
    assert abs(value.mean()) < 0.01  # Plain squared norms would average 0.13.
    assert (low > 0).sum() <= 3


def test_what_the_nuisance_explains_is_not_credited_to_the_inputs():
    rng, inputs, nuisance, games, rounds = one_round(0, games=400)
    inputs, x = inputs + 2 * nuisance, nuisance.sum(1) + rng.normal(size=(400, 2))
    assert probes.Encoder(inputs, games, rounds).measure(x).variance.low > 0.3
    assert probes.Encoder(inputs, games, rounds, nuisance=nuisance).measure(x).code == "nothing"


def test_separate_rounds_that_fade_are_no_accumulator_despite_their_rank_one_share():
    rng, inputs, _, games, rounds = one_round(0, games=400, positions=5)
    x = (inputs * 0.5 ** np.arange(5)[::-1, None]).reshape(400, -1) @ rng.normal(size=(10, 200))
    encoded = probes.Encoder(inputs, games, rounds).measure(x)
    assert encoded.rank_one.value > 0.6
    assert encoded.code == "separate rounds"


@pytest.mark.parametrize(
    ("weights", "code"),
    [
        ([1, 1, 1, 1, 1], "counts"),
        ([3, 1, 1, 1, 3], "accumulator"),
        ([1, 0, 0, 0, 1], "undetermined"),
        ([1, 0, 0, 0, 0], "undetermined"),
    ],
)
def test_one_direction_is_named_by_its_weights(weights, code):
    rng, inputs, _, games, rounds = one_round(0, games=400, positions=5)
    x = np.array(weights) @ inputs @ rng.normal(size=(2, 30)) + rng.normal(size=(400, 30))
    encoded = probes.Encoder(inputs, games, rounds).measure(x)
    assert encoded.code == code
    assert code == "undetermined" or (encoded.kernel.misfit() > 0.1) == (code != "counts")


def test_rounds_with_too_few_games_are_refused():
    _, inputs, nuisance, games, rounds = one_round(0, games=20)
    with pytest.raises(TooFewGamesError):
        probes.Encoder(inputs, games, rounds, nuisance=nuisance)


def measurements(beta, seed, noise):
    """Each round has a scale of its own, and each game an error that its rounds share."""
    rng = np.random.default_rng(seed)
    rows = [(g, t, lag) for g in range(60) for t in range(1, 3 + g % 7) for lag in range(t)]
    game, round, lag = np.transpose(rows)
    values = (1 - beta) ** lag / round + noise * rng.normal(size=60)[game]
    return probes.Kernel.of_means(values, round, lag, game, seed)


@pytest.mark.parametrize("beta", [-0.6, -0.2, 0, 0.3, 0.9])
def test_a_kernel_gives_its_leak_back(beta):
    kernel = measurements(beta, 0, noise=0)
    assert_allclose(kernel.leak(), beta, atol=1e-5)
    assert_allclose(kernel.like(beta), kernel.by_lag().value)
    assert kernel.misfit() < 1e-4
    assert kernel.by_lag().games.min() >= 10
    cell = kernel.by_cell().query("round == 5 and position == 2").value
    assert_allclose(cell, (1 - beta) ** 3 / 5)


def test_the_jackknife_covers_the_truth():
    truth = measurements(0.3, 0, noise=0).by_lag().value
    tables = [measurements(0.3, seed, noise=0.3).by_lag() for seed in range(100)]
    assert max(measurements(0.3, seed, noise=0.3).misfit() for seed in range(10)) < 0.1
    assert 0.9 < np.mean([truth.between(x.low, x.high) for x in tables]) < 0.99
