"""Any `SequenceTask` as a `Task`. Without its code, it can still read the games that it stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from beliefprobe.errors import InputError, check_seed
from beliefprobe.stats import stream
from beliefprobe.tasks.buttons.memories import centred
from beliefprobe.tasks.buttons.prompts import Wording
from beliefprobe.tasks.episodes import Pairs, along_flips, hashed, pair_places
from beliefprobe.tasks.protocol import LogTask, Page
from beliefprobe.tasks.sequences.games import Sequences
from beliefprobe.tasks.sequences.own import Audited, Lengths, SequenceTask

RECENT = 3  # symbols, in the baseline `last_symbols`


class Outline(Lengths):
    """What a run keeps of its task."""

    settings: dict[str, Any]
    latents: dict[str, int]  # each one's number of columns
    beyond_prediction: bool


class Texts(Wording):
    opening: str
    request: str
    symbols: tuple[str, ...]
    cue: str
    answers: tuple[str, ...]


@dataclass(frozen=True)
class Symbols(LogTask):
    name: str = field()
    game: Outline = field()
    prompt: Texts = field()
    code: Audited | None = None

    @classmethod
    def of(cls, name: str, task: SequenceTask) -> Self:
        code, settings = Audited(task), task.model_dump(mode="json")
        latents = code.latents(code.sample(np.random.default_rng(0), task.max_rounds)[None])
        outline = Outline(
            **{key: settings.pop(key) for key in Lengths.model_fields},
            settings=settings,
            latents={key: x.shape[2] for key, x in latents.items()},
            beyond_prediction=bool(task.beyond_prediction),
        )
        texts = {"opening": task.opening, "request": task.request, "cue": task.cue}
        return cls(name, outline, Texts(**texts, symbols=code.symbols, answers=code.answers), code)

    @cached_property
    def sites(self) -> tuple[str, ...]:  # type: ignore[override]
        """Without a cue, a symbol's own token is the one that predicts."""
        return ("outcome", "prediction") if self.prompt.cue else ("prediction",)

    @property
    def patch_sites(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.sites, "span")

    @property
    def least_lag(self) -> int:  # type: ignore[override]
        """A patch of the token that predicts would only swap one prediction for another."""
        return 0 if self.prompt.cue else 1

    @cached_property
    def page(self) -> Page:  # type: ignore[override]
        return Page(
            self.prompt.opening, self.prompt.request, [self.prompt.cue], self.prompt.answers
        )

    @property
    def every_line(self) -> Sequence[str]:  # type: ignore[override]
        return self.prompt.symbols

    def lines(self, episodes: Sequences) -> np.ndarray:
        return episodes.seen

    def latents(self, episodes: Sequences) -> dict[str, np.ndarray]:
        """The task's own, the ideal observer's centred logits, and the last symbol."""
        ends = np.cumsum(list(self.game.latents.values()))[:-1]
        own = dict(zip(self.game.latents, np.split(episodes.latents, ends, 2), strict=True))
        return own | {"next": centred(np.log(episodes.ideal)), "last": self._one_hot(episodes)}

    def deal(self, games: Iterable[int], *, seed: int) -> Sequences:
        check_seed(seed)
        numbers, game = np.fromiter(games, dtype=np.int64), self.game
        streams = [stream(seed, "sequence", n) for n in numbers.tolist()]
        rounds = np.array([x.integers(game.min_rounds, game.max_rounds + 1) for x in streams])
        seen = np.array([self._code.sample(x, game.max_rounds) for x in streams])
        return self._observed(numbers, rounds, seen, np.zeros(seen.shape, dtype=bool))

    def replayed(self, episodes: Sequences, *, seed: int = 0) -> Sequences:
        return self._observed(episodes.games, episodes.rounds, episodes.seen, episodes.asked.copy())

    def reproduces(self, episodes: Sequences, *, seed: int) -> bool:
        dealt, rows = self.deal(episodes.games, seed=seed), episodes.played
        both = ((vars(dealt)[x][rows], vars(episodes)[x][rows]) for x in ("ideal", "latents"))
        return self.digest(dealt) == self.digest(episodes) and all(np.allclose(*x) for x in both)

    def logits(self, logprobs: np.ndarray) -> np.ndarray:
        return logprobs[0]

    def answered(self, episodes: Sequences, at: tuple[int, int], logits: np.ndarray) -> None:
        episodes.answer_probs[at] = softmax(logits)

    def to_table(self, episodes: Sequences, *, agent: str) -> pd.DataFrame:
        return episodes.to_table(self._columns)

    def from_table(self, table: pd.DataFrame) -> Sequences:
        return Sequences.from_table(table, self._columns, self.game.max_rounds)

    def digest(self, episodes: Sequences) -> str:
        return hashed(episodes.games, episodes.rounds, episodes.seen[episodes.played])

    def baselines(self, episodes: Sequences, site: str) -> dict[str, np.ndarray]:
        last, width = self._one_hot(episodes), episodes.seen.shape[1]
        recent = [np.pad(last, [(0, 0), (lag, 0), (0, 0)])[:, :width] for lag in range(RECENT)]
        found = {"last_observation": last, "last_symbols": np.dstack(recent)}
        if self.game.beyond_prediction:
            found["next_token"] = np.dstack([episodes.ideal, np.log(episodes.ideal)])
        return {name: self.rows(episodes, site, x) for name, x in found.items()}

    def evidence(self, episodes: Sequences) -> tuple[np.ndarray, None]:
        return self._one_hot(episodes), None

    def flipped(self, episodes: Sequences, games: np.ndarray, columns: np.ndarray) -> Sequences:
        """A symbol becomes the next in the list, and the last becomes the first."""
        copies, at = episodes.take(games), (np.arange(len(games)), columns)
        copies.seen[at] = (copies.seen[at] + 1) % len(self.prompt.symbols)
        return copies.unanswered(np.arange(copies.asked.shape[1]) >= columns[:, None])

    def flip_direction(self, real: Sequences, flips: Sequences, columns: np.ndarray) -> np.ndarray:
        return _at_once(real, self.replayed(flips), columns)

    def flip_effects(self, real: Sequences, flips: Sequences, columns: np.ndarray) -> pd.DataFrame:
        """Along the direction in which the ideal logits move at once. With two answers, it is the
        change of the log-odds. `ideal` is the same for the ideal observer."""
        ideal = centred(np.log(flips.ideal) - np.log(real.ideal))
        along = _at_once(real, flips, columns)[:, None]
        changes = {"effect": np.log(flips.answer_probs) - np.log(real.answer_probs), "ideal": ideal}
        return along_flips(flips, columns, **{k: np.vecdot(x, along) for k, x in changes.items()})

    def twins(self, episodes: Sequences) -> Sequences:
        """All symbols before the last are in reverse order."""
        columns, last = np.arange(episodes.seen.shape[1]), episodes.rounds[:, None] - 1
        order = np.where(columns < last, last - 1 - columns, columns)
        twins = replace(episodes, seen=np.take_along_axis(episodes.seen, order, 1))
        return twins.unanswered(columns == last).take((twins.seen != episodes.seen).any(1))

    def pairs(self, episodes: Sequences, count: int, *, lag: int, swap: bool, seed: int) -> Pairs:
        lags = range(self.least_lag, lag + 1)
        games, columns, ends = pair_places(episodes, episodes.played, count, lags, seed=seed)
        both = episodes.take(games), self.replayed(self.flipped(episodes, games, columns))
        real, other = (replace(x, rounds=ends) for x in both)
        return Pairs(real, other, columns + 1)

    def toward(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        at = (np.arange(len(pairs.rounds)), pairs.rounds - 1)
        at_once = centred(np.log(pairs.other.ideal[at]) - np.log(pairs.real.ideal[at]))
        return at_once, np.where(pairs.other.seen[at] > pairs.real.seen[at], 1, -1)

    def describe(self) -> str:
        settings = "; ".join(f"{name} = {x}" for name, x in self.game.settings.items())
        named = f"{self.name} ({settings})" if settings else self.name
        return f"The model read the symbols of the task {named}, which has an ideal observer."

    @property
    def _code(self) -> Audited:
        if not self.code:
            raise InputError(
                f"This needs new games of the task {self.name}, and so its code, which a run never "
                "loads by itself. Give it again with --task."
            )
        return self.code

    @property
    def _columns(self) -> dict[str, list[str]]:
        answers = range(len(self.prompt.answers))
        latents = [f"latent_{name}_{i}" for name, k in self.game.latents.items() for i in range(k)]
        probabilities = {"answer_probs": "prob", "ideal": "ideal"}
        named = {key: [f"{name}_{i}" for i in answers] for key, name in probabilities.items()}
        return named | {"latents": latents}

    def _one_hot(self, episodes: Sequences) -> np.ndarray:
        return np.eye(len(self.prompt.symbols))[episodes.seen]

    def _observed(
        self, games: np.ndarray, rounds: np.ndarray, seen: np.ndarray, asked: np.ndarray
    ) -> Sequences:
        ideal, latents = self._code.predict(seen), self._code.latents(seen)
        side_by_side = np.dstack([latents[name] for name in self.game.latents])
        return Sequences(games, rounds, seen, asked, ideal * np.nan, ideal, side_by_side)


def _at_once(real: Sequences, flips: Sequences, columns: np.ndarray) -> np.ndarray:
    """(flip, answer): where the ideal logits move in the flipped round, at a length of √2."""
    at = np.arange(len(columns)), columns
    moves = centred(np.log(flips.ideal[at]) - np.log(real.ideal[at]))
    return np.sqrt(2) * moves / np.linalg.norm(moves, axis=-1, keepdims=True).clip(min=1e-12)
