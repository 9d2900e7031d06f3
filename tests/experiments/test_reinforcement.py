import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal

from beliefprobe import study
from beliefprobe.errors import InputError
from beliefprobe.experiments.reinforcement import APPENDIX_C, actor, train
from beliefprobe.study.tools.ppo import against_optimum
from beliefprobe.tasks import Agent, Game, environment, simulate
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.optimal import Optimal
from beliefprobe.tasks.buttons.samplers import Random, observe

SHORT = Game(max_rounds=4)


def test_the_environment_follows_gymnasiums_rules():
    check_env(gym.make(environment.NAME, game=SHORT).unwrapped)


def test_rewards_are_those_of_the_paper():
    env, rng, successes = environment.Buttons(SHORT), np.random.default_rng(0), []
    for seed in range(2000):
        (observation, _), over, presses = env.reset(seed=seed), False, 0
        while not over:
            action = rng.choice(np.flatnonzero(observation[8:]))
            observation, reward, over, _, info = env.step(action)
            presses += 1
            assert reward == 100 * info.get("success", 0)
        assert observation[:8].sum() == presses
        successes.append(info["success"])
    exact = Optimal(SHORT).random_by_rounds() @ SHORT.lengths
    assert np.mean(successes) == pytest.approx(exact, abs=0.025)

    observation = next(x for seed in range(9) if not (x := env.reset(seed=seed)[0])[8:].all())
    after, reward, *_ = env.step(observation[8:].argmin())
    assert (reward, after[:8].sum()) == (-10, 0)


def test_the_saved_policy_presses_as_stable_baselines_does():
    model = train(SHORT, steps=2048, seed=0, advance=lambda steps: None)
    history = simulate(Agent(0, 0, 0), SHORT, games=300)
    seen, available = Seen.of(history, SHORT), history.available[:, 0]
    theirs, _ = model.predict(observe(seen, available), deterministic=True)
    assert len(set(theirs)) > 1
    assert_array_equal(actor(model).press(seen, available).argmax(1), theirs)


def test_a_little_training_teaches_it_to_avoid_occluded_buttons(tmp_path, monkeypatch):
    monkeypatch.setitem(APPENDIX_C, "learning_rate", 2e-3)  # The paper's takes minutes to show.
    result = study.ppo(tmp_path / "p.safetensors", steps=20_000, game=SHORT)
    assert result["invalid"] < 0.15  # Blind presses: 0.375.
    assert 0 < result["sampling_loss"] < 0.1
    replayed = study.simulate(result["policy"], game=SHORT, games=4000)
    assert replayed["success"] == pytest.approx(result["success"], abs=0.025)
    with pytest.raises(FileExistsError):
        study.ppo(result["policy"], steps=1)
    with pytest.raises(InputError, match="trained on 4 buttons"):
        study.simulate(result["policy"], game=Game(buttons=3))


def test_the_measure_against_the_optimum_holds_the_random_samplers_exact_value():
    best = Optimal(SHORT)
    _, low, high = against_optimum(Random(), best, seed=0)["success"]
    assert low < best.random_by_rounds() @ SHORT.lengths < high < low + 0.002
