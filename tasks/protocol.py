"""`Task`: all that play, storage, controls and analyses know of what a model is shown."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.tasks.episodes import Pairs


class Task(ABC):
    """A game is a row of rounds, each with an observation. After a round the model can be asked
    for an answer, which is a logit for each of some options. A *site* is a kind of token at which
    its activations are read. Each method takes and gives the task's own kind of `Episodes`.
    """

    name: str
    game: Any  # its settings, with min_rounds and max_rounds
    prompt: Any  # its wording, with a digest
    sites: tuple[str, ...]
    answer_site: str
    scored_sites: tuple[str, ...]  # where the next token's probabilities are read
    patch_sites: tuple[str, ...]
    least_lag = 0  # between a changed round and the answer that a patch is read at
    baseline_parts: Mapping[str, Sequence[str]] = {}  # baselines that contain others

    @abstractmethod
    def deal(self, games: Iterable[int], *, seed: int) -> Any:
        """All that chance decides in these games. Each is drawn from the seed and its number."""

    @abstractmethod
    def replayed(self, episodes: Any, *, seed: int) -> Any:
        """A deal that shows any model these very games."""

    @abstractmethod
    def to_table(self, episodes: Any, *, agent: str) -> pd.DataFrame: ...

    @abstractmethod
    def from_table(self, table: pd.DataFrame) -> Any: ...

    @abstractmethod
    def digest(self, episodes: Any) -> str:
        """A hash of what a model is shown."""

    @abstractmethod
    def baselines(self, episodes: Any, site: str) -> dict[str, np.ndarray]:
        """(row, feature): what a model could hold at the site without forming a belief."""

    @abstractmethod
    def evidence(self, episodes: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """(game, round, feature): what each round adds, and what else came with it."""

    @abstractmethod
    def flipped(self, episodes: Any, games: np.ndarray, columns: np.ndarray) -> Any:
        """A game for each place, with that observation changed, asked from that round on."""

    @abstractmethod
    def flip_direction(self, real: Any, flips: Any, columns: np.ndarray) -> np.ndarray:
        """(flip, answer): a flip's effect is this times the change in the answer's logits."""

    @abstractmethod
    def flip_effects(self, real: Any, flips: Any, columns: np.ndarray) -> pd.DataFrame:
        """game, flipped, round and effect, from games and their answered flips."""

    @abstractmethod
    def twins(self, episodes: Any) -> Any:
        """The same observations in another order, but for the last. Asked at the end."""

    @abstractmethod
    def pairs(self, episodes: Any, count: int, *, lag: int, swap: bool, seed: int) -> Pairs:
        """Games to patch. `swap` says that the observations differ in their number of tokens."""

    @abstractmethod
    def toward(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """(pair, answer): where each change would move the logits of one who forgets nothing. And
        (pair,): 1 if it counts as positive, as a change to RED does, or else −1."""

    @abstractmethod
    def describe(self) -> str:
        """The task in a sentence or two, for a report."""

    def irrelevant(self) -> "Task | None":
        """The same rounds under an instruction to ignore them, if the task has instructions."""
        return None

    def reproduces(self, episodes: Any, *, seed: int) -> bool:
        """False if it would now deal other games than these stored ones: a file has changed."""
        return True

    def forks(self, site: str) -> Sequence[str]:
        """The names of a site's forks, if it is read on several after one round."""
        return ()

    def readouts(self, episodes: Any, site: str) -> np.ndarray:
        """(game, round): where the site was read."""
        return episodes.asked if site == self.answer_site else episodes.played

    def rows(self, episodes: Any, site: str, values: np.ndarray) -> np.ndarray:
        """(game, round, k) -> (row, k), in the order of game, round and fork. At a site with
        forks, each gets its own column of the values."""
        values = values[self.readouts(episodes, site)]
        if forks := len(self.forks(site)):
            return np.broadcast_to(values, (len(values), forks)).reshape(-1, 1)
        return values

    def labels(self, episodes: Any, site: str) -> pd.DataFrame:
        """game and round for each row, and `button` at a site with forks."""
        games, columns = np.nonzero(self.readouts(episodes, site))
        table = pd.DataFrame({"game": episodes.games[games], "round": columns + 1})
        if forks := self.forks(site):
            return table.merge(pd.Series(list(forks), name="button"), how="cross")
        return table

    def average_readouts(self, *, forks: bool) -> dict[str, float]:
        """How often a game is read at each site. `forks` asks for an answer after every round."""
        rounds = (self.game.min_rounds + self.game.max_rounds) / 2
        answers = (rounds if forks else 1) * max(1, len(self.forks(self.answer_site)))
        return dict.fromkeys(self.sites, rounds) | {self.answer_site: answers}


class Page(NamedTuple):
    """The texts around the lines of a log."""

    opening: str  # stands before the first line
    request: str  # what a chat model is asked, whose reply the log then is
    cues: Sequence[str]  # each goes on from the last line, on a fork of its own
    answers: Sequence[str]  # are scored after a cue


class LogTask(Task):
    """The model makes no choice: it reads a line for each round, and predicts what comes next."""

    answer_site = "prediction"
    scored_sites = ("prediction",)
    page: Page
    every_line: Sequence[str]  # that a round can have, with whatever parts it from the one before

    @property
    def interchangeable(self) -> Sequence[Sequence[int]]:
        """Sets of lines that a flip turns into one another."""
        return [range(len(self.every_line))]

    @abstractmethod
    def lines(self, episodes: Any) -> np.ndarray:
        """(game, round): indices into `every_line`."""

    @abstractmethod
    def logits(self, logprobs: np.ndarray) -> np.ndarray:
        """From the log-probabilities (cue, scored token) to the answer's logits."""

    @abstractmethod
    def answered(self, episodes: Any, at: tuple[int, int], logits: np.ndarray) -> None:
        """Write an answer into the games, at a game's index and a round's column."""

    def with_forks(self, episodes: Any, forks: bool) -> Any:
        """The same games, asked after every round, or else after the last alone."""
        last = np.arange(1, episodes.asked.shape[1] + 1) == episodes.rounds[:, None]
        episodes.asked[:] = episodes.played if forks else last
        return episodes
