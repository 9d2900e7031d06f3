import contests
import numpy as np
import pytest

from beliefprobe.experiments.contest import Parts, Rivals, follows
from beliefprobe.experiments.latents import Latents
from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.tasks.catalogue import load_task


@pytest.mark.parametrize("pair", contests.PAIRS)
@pytest.mark.parametrize("code", contests.CODES)
def test_only_a_latent_that_is_planted_alone_wins(pair, code):
    expected = code if code in ("first", "second") else "none"
    assert contests.winner(pair, code, 0, games=100, noise=1) == expected


def test_a_latent_that_an_untrained_network_holds_as_well_does_not_win():
    parts = Parts(*(np.full(101, share) for share in (0.02, 0.001, 0.3)))
    assert parts.winner(Parts(*(x / 10 for x in parts))) == 0
    assert parts.winner(parts) is None


@pytest.mark.parametrize(
    ("weights", "winner"),
    [
        ((0.5, 0), 0),
        ((0, 0.5), 1),
        ((0.3, 0.3), None),
        ((0, 0), None),
        ((0.01, 0), None),
        ((-1, 0), None),
    ],
)
def test_the_answer_follows_the_latent_whose_changes_a_patch_carries(weights, winner):
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=(60, 4)) + 0.5 * rng.normal(size=(2, 60, 4))
    predicted -= predicted.mean(-1, keepdims=True)
    observed = np.tensordot(weights, predicted, 1) + rng.normal(0, 0.002, (60, 4))
    assert follows(observed, list(predicted), seed=0)[1] == winner


def test_a_latent_that_is_a_baseline_is_refused():
    task = load_task("hmm")
    games = task.with_forks(task.deal(range(20), seed=0), forks=True)
    latents = Latents(belief_model(task).ideal(), games, "prediction")
    assert Rivals(latents, ["h", "next"], seed=0)
    with pytest.raises(ValueError, match="baselines already hold all of last"):
        Rivals(latents, ["h", "last"], seed=0)
