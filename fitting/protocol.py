"""`BeliefModel`: how a task's answers are fitted. `Belief`: what a fit says of any of its games."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.fitting.cognitive.result import Fit
from beliefprobe.tasks.protocol import Task

HEADLINE = "h"  # the latent that every task has, and that the claims are about by default


class Belief(ABC):
    """Arrays are (game, round, column). Without an identified fit, it is the ideal observer's."""

    task: Task
    defaults: Sequence[str]  # the latents that `run` probes
    classes: Sequence[str] = ()  # those that mark the right ones of their columns
    rivals = ""  # further latents that `latent` knows, in words

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """Of the `latents`."""

    @abstractmethod
    def latents(self, episodes: Any, site: str) -> dict[str, np.ndarray]:
        """As they stand at the site."""

    @abstractmethod
    def logits(self, episodes: Any) -> np.ndarray:
        """Of the answer after each round, centred, and without any constant bias."""

    @abstractmethod
    def flip_effects(self, episodes: Any, flips: pd.DataFrame) -> np.ndarray:
        """What it predicts for each row of the task's `flip_effects`."""

    @abstractmethod
    def columns(self, width: int) -> Sequence[str]:
        """The names of a latent's columns."""

    def probabilities(self, h: np.ndarray) -> np.ndarray | None:
        """(row, column): the belief that such an h stands for, if it is one in the answers."""
        return None

    def latent(self, name: str, episodes: Any, site: str) -> np.ndarray:
        """One of the `latents`, or of the `rivals`."""
        if name not in self.names:
            known = ", ".join(self.names) + self.rivals
            raise InputError(f"Unknown target '{name}'. Choose from: {known}.")
        return self.latents(episodes, site)[name]

    def targets(self, episodes: Any, site: str) -> dict[str, np.ndarray]:
        """The `latents` for each row of the site."""
        latents = self.latents(episodes, site)
        return {name: self.task.rows(episodes, site, x) for name, x in latents.items()}

    def table(self, episodes: Any, site: str) -> pd.DataFrame:
        """The rows' labels, and a column for each column of the `targets`."""
        columns: dict[str, np.ndarray] = {}
        for name, x in self.targets(episodes, site).items():
            names = [f"{name}_{column}" for column in self.columns(x.shape[1])]
            columns |= dict(zip([name] if x.shape[1] == 1 else names, x.T, strict=True))
        return self.task.labels(episodes, site).join(pd.DataFrame(columns))


class BeliefModel(ABC):
    """An ideal observer has only a weight and a bias to fit."""

    @abstractmethod
    def fit(self, episodes: Any, *, seed: int, floor: float, like: Fit | None = None) -> Fit:
        """`like` is as for `fit_agent`."""

    @abstractmethod
    def describe(self, episodes: Any, *, seed: int, floor: float, example: Any) -> dict[str, Any]:
        """The fit's summary, and all else that can be said of the answers."""

    @abstractmethod
    def belief(self, summary: dict[str, Any]) -> Belief: ...

    @abstractmethod
    def ideal(self) -> Belief:
        """One that needs no fit."""

    def unfittable(self, episodes: Any, name: str) -> str | None:
        """Why these games cannot be fitted, if they cannot."""
        games = len(episodes.games)
        return f"A fit needs {MIN_GAMES} games; {name} has {games}." if games < MIN_GAMES else None
