"""The paper's PPO sampler, trained with stable-baselines3. Needs the `ppo` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from beliefprobe.errors import InputError
from beliefprobe.tasks import Game
from beliefprobe.tasks.buttons.samplers import Learned
from beliefprobe.tasks.environment import Buttons

STEPS_PER_UPDATE = 2048
_GAMES_AT_ONCE = 16  # They share one forward pass. The paper does not say how many it ran.
APPENDIX_C: dict[str, Any] = {
    "learning_rate": 2e-5,
    "n_steps": STEPS_PER_UPDATE // _GAMES_AT_ONCE,
    "batch_size": 128,
    "n_epochs": 10,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip_range": 0.2,
    "ent_coef": 0.01,
    "vf_coef": 0.5,
    "policy_kwargs": {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU},
}


def train(game: Game, *, steps: int, seed: int, advance: Callable[[int], None]) -> PPO:
    """Train for `steps`, rounded up to whole updates, on one thread: the network is tiny."""
    if not 0 <= seed < 2**32:
        raise InputError(f"PPO needs a seed from 0 to {2**32 - 1}, not {seed}.")

    def keep_going(*_: object) -> bool:
        advance(_GAMES_AT_ONCE)
        return True

    games = DummyVecEnv([partial(Buttons, game)] * _GAMES_AT_ONCE)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        model = PPO("MlpPolicy", games, seed=seed, device="cpu", **APPENDIX_C)
        return model.learn(steps, keep_going)
    finally:
        torch.set_num_threads(threads)


def actor(model: PPO) -> Learned:
    """The policy's weights alone. stable-baselines3 would save the whole model as a pickle."""
    layers = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    linear = [layer for layer in layers if isinstance(layer, torch.nn.Linear)]
    return Learned([(x.weight.numpy(force=True), x.bias.numpy(force=True)) for x in linear])
