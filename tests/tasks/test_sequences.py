from importlib.metadata import EntryPoint, EntryPoints
from itertools import product

import coin
import numpy as np
import pytest
from coin import Coin
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from beliefprobe.errors import InputError
from beliefprobe.tasks import Hmm, SequenceTask, catalogue
from beliefprobe.tasks.catalogue import load_task


def dealt(task, games):
    return task.with_forks(task.deal(range(games), seed=0), forks=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_filter_equals_a_sum_over_every_path(seed):
    rng = np.random.default_rng(seed)
    moves, emits = rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(2 + seed), 3)
    hmm = Hmm(transitions=moves.tolist(), emissions=emits.tolist())
    seen, belief = hmm.sample(rng, 5), np.zeros(3)
    for path in map(np.array, product(range(3), repeat=5)):
        belief[path[-1]] += moves[path[:-1], path[1:]].prod() * emits[path, seen].prod()
    belief /= belief.sum()
    assert_allclose(hmm.latents(seen[None])["h"][0, -1], belief)
    assert_allclose(hmm.predict(seen[None])[0, -1], belief @ moves @ emits)


def test_the_filter_is_calibrated_on_its_own_samples():
    games = dealt(load_task("hmm"), 600)
    said, happened = games.ideal[:, :-1, 1].ravel(), games.seen[:, 1:].ravel()
    assert_allclose(np.polyfit(said, happened, 1), [1, 0], atol=0.05)


def test_neither_the_next_token_nor_the_last_ones_give_the_default_belief_away():
    task = load_task("hmm")
    games = dealt(task, 300)
    h = task.rows(games, "prediction", task.latents(games)["h"])
    scores = {
        k: LinearRegression().fit(x, h).score(x, h)
        for k, x in task.baselines(games, "prediction").items()
    }
    assert set(scores) == {"last_observation", "last_symbols", "next_token"}
    assert max(scores.values()) < 0.8


def test_patches_are_read_at_least_a_token_later_unless_a_cue_follows():
    for source, lags in (("hmm", {1, 2, 3}), (Coin, {0, 1, 2, 3})):
        task = load_task(source)
        pairs = task.pairs(dealt(task, 40), 40, lag=3, swap=False, seed=0)
        assert set(pairs.lags) == lags
        assert_array_equal(np.argwhere(pairs.real.seen != pairs.other.seen)[:, 1], pairs.rounds - 1)
        assert (pairs.real.latents != pairs.other.latents).any((1, 2)).all()


def test_twins_have_the_same_symbols_and_the_same_last_one():
    task = load_task("hmm")
    games = dealt(task, 40)
    twins = task.twins(games)
    real = games.take(twins.games)
    assert_array_equal(*((x.seen * x.played).sum(1) for x in (real, twins)))
    assert_array_equal(real.seen[twins.asked], twins.seen[twins.asked])
    assert twins.asked.sum() == len(twins.games) > 30


def test_a_table_gives_its_games_back_and_a_game_depends_on_its_number_alone():
    task = load_task(Coin)
    games = dealt(task, 9)
    games.answer_probs[games.asked] = games.ideal[games.asked]
    read = task.from_table(task.to_table(games, agent=""))
    for name in ("seen", "asked", "answer_probs", "ideal", "latents"):
        assert_array_equal(vars(read)[name][read.played], vars(games)[name][games.played])
    assert task.digest(task.deal([7], seed=0)) == task.digest(games.take([7]))


def broken(**members):
    return type("Coin", (Coin,), members | {"__module__": __name__})


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (broken(sample=SequenceTask.sample), "Coin.sample is not defined"),
        (broken(sample=lambda *_: [0, 1]), r"Coin.sample gave \(2,\)"),
        (broken(sample=lambda _, rng, n: np.full(n, 2)), "Coin.sample must give indices"),
        (
            broken(sample=lambda _, rng, n: np.random.default_rng().random(n) < 0.5),
            "only from the rng",
        ),
        (broken(sample=lambda _, rng: 0), "Coin.sample raised TypeError"),
        (broken(latents=lambda _, x: x), "Coin.latents must give a dict"),
        (broken(latents=lambda _, x: {"h": x.T}), "Coin.latents gave"),
        (broken(latents=lambda _, x: {"h": x * np.nan}), "Coin.latents gave a value that is not"),
        (broken(latents=lambda _, x: {"h": x, "next": x}), "cannot call a latent 'next'"),
        (broken(latents=lambda _, x: {"h": x[:, ::-1].cumsum(1)}), "Coin.latents must depend only"),
        (broken(latents=lambda _, x: {"h": x - x.mean(0)}), "Coin.latents must depend only"),
        (broken(predict=lambda _, x: x / 2), "Coin.predict gave"),
        (broken(predict=lambda _, x: np.eye(2)[x]), "Coin.predict must give probabilities"),
        (broken(symbols="AB"), "Coin.symbols must list"),
        (broken(cue="", answers=(" x", " y")), "Coin.cue is needed"),
        (dict, "subclass of beliefprobe.tasks.SequenceTask"),
        (f"{coin.__file__}:Dice", "has no attribute 'Dice'"),
        ("dice", "Unknown task 'dice'"),
    ],
)
def test_a_task_that_breaks_the_protocol_is_told_where(task, message):
    with pytest.raises(InputError, match=message):
        load_task(task)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"transitions": "[[0.5, 0.4], [0, 1]]", "emissions": "[[0.5, 0.5], [0.1, 0.9]]"},
            "sum to 1",
        ),
        ({"transitions": "[[1]]"}, "a row for each state"),
        ({"emissions": "[[1, 0], [0.5, 0.5], [0.5, 0.5]]"}, "above 0"),
        ({"transitions": "0.5 0.5"}, "transitions"),
        ({"buttons": 3}, "no such key"),
    ],
)
def test_bad_settings_of_the_hmm_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_task("hmm", settings)


def test_a_file_an_entry_point_and_an_object_give_the_same_task(monkeypatch):
    installed = EntryPoints([EntryPoint("Coin", "coin:Coin", catalogue.GROUP)])
    monkeypatch.setattr(catalogue, "entry_points", installed.select)
    tasks = [load_task(x, {"decay": "0.5"}) for x in (f"{coin.__file__}:Coin", "Coin")]
    for task in (*tasks, load_task(Coin(decay=0.5))):
        assert (task.name, task.game.settings) == ("Coin", {"decay": 0.5})
        assert_array_equal(dealt(task, 3).latents, dealt(tasks[0], 3).latents)
