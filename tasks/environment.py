"""The game as a Gymnasium environment, as in Appendix C of the paper. Needs the `ppo` extra."""

from typing import Any

import gymnasium as gym
import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.game import Game, deal
from beliefprobe.tasks.buttons.history import MISSING, Match
from beliefprobe.tasks.buttons.samplers import Sampler, observe

NAME = "beliefprobe/Buttons-v0"
RIGHT_ANSWER, INVALID_PRESS = 100.0, -10.0


class Buttons(gym.Env[np.ndarray, np.integer]):
    """An action is a press. After the last one, the MAP answer is given and rewarded.

    A tie among the most probable buttons earns its share of the reward.
    """

    def __init__(self, game: Game | None = None) -> None:
        self.game = game = game or Game()
        highest = np.repeat([game.max_rounds, 1], [2 * game.buttons, game.buttons])
        self.observation_space = gym.spaces.Box(0, highest.astype(np.float32))
        self.action_space = gym.spaces.Discrete(game.buttons)
        self._match: Match | None = None
        self._done = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._match = Match(deal(self.game, [0], seed=int(self.np_random.integers(2**63))))
        self._done = 0
        return observe(self._seen(self._match), self._match.deal.available[:, 0])[0], {}

    def step(self, action: np.integer) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if (match := self._match) is None:
            raise gym.error.ResetNeeded("No game is in play. Call reset().")
        if action not in range(self.game.buttons):
            raise InputError(f"An action is a button from 0 to {self.game.buttons - 1}.")
        self._done += 1
        match.press(0, self._done, np.arange(self.game.buttons) == action)
        seen, over = self._seen(match), bool(self._done == match.deal.rounds[0])
        reward = INVALID_PRESS if seen.outcomes[0, -1] == MISSING else 0.0
        if not over:
            return observe(seen, match.deal.available[:, self._done])[0], reward, False, False, {}
        self._match, success = None, float(Sampler().answer(seen)[0, match.history.biased[0]])
        observation = observe(seen, np.ones((1, self.game.buttons)))[0]
        return observation, reward + RIGHT_ANSWER * success, True, False, {"success": success}

    def _seen(self, match: Match) -> Seen:
        return Seen.of(match.history, self.game, np.s_[:, : self._done])


gym.register(NAME, entry_point=f"{__name__}:Buttons")
