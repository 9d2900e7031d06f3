"""`SequenceTask`: what a researcher writes to get the whole pipeline. See docs/tasks.md."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked
from beliefprobe.tasks.buttons.game import MAX_ROUNDS

RESERVED = ("next", "last")  # latents that every such task has
MAX_WIDTH = 256  # of the symbols, the answers, and a latent's columns


class Lengths(Checked):
    """A game's number of rounds is uniform between these."""

    min_rounds: int = Field(default=10, ge=1)
    max_rounds: int = Field(default=30, le=MAX_ROUNDS)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_rounds > self.max_rounds:
            raise InputError("min_rounds must not exceed max_rounds")
        return self


class SequenceTask(Lengths):
    """Subclass it with `symbols` and three methods. Annotated fields are its `--setting`s."""

    symbols: ClassVar[Sequence[str]]  # each observation's text, with any space before it
    opening: ClassVar[str] = ""  # stands before the first symbol
    request: ClassVar[str] = "Write a sequence of symbols."  # to a chat model, which replies so
    cue: ClassVar[str] = ""  # follows the last symbol, on a fork, before the answer is scored
    answers: ClassVar[Sequence[str] | None] = None  # what is scored there; by default the symbols
    # Whether a probe has to beat the ideal prediction. It cannot, if h is that prediction.
    beyond_prediction: ClassVar[bool] = True

    def sample(self, rng: np.random.Generator, rounds: int) -> Any:
        """(round,): one game, as indices into `symbols`."""
        raise NotImplementedError

    def latents(self, seen: np.ndarray) -> Mapping[str, Any]:
        """From (game, round) indices to an ideal observer's latents after each round, each
        (game, round) or (game, round, k). The claims are about the one named h."""
        raise NotImplementedError

    def predict(self, seen: np.ndarray) -> Any:
        """(game, round, answer): that observer's probabilities after each round."""
        raise NotImplementedError


class Audited:
    """A `SequenceTask`, of which whatever is wrong is reported under its method's name."""

    def __init__(self, task: SequenceTask) -> None:
        self.task, self._name = task, type(task).__name__
        self.symbols = self._texts("symbols", getattr(task, "symbols", None))
        self.answers = self._texts("answers", task.answers or self.symbols)
        for name in ("opening", "request", "cue"):
            self._require(name, isinstance(getattr(task, name), str), "must be a text")
        self._require("cue", task.cue or self.answers == self.symbols, "is needed with answers")
        self._try()

    def sample(self, rng: np.random.Generator, rounds: int) -> np.ndarray:
        with self._calling("sample"):
            drawn = np.asarray(self.task.sample(rng, rounds), dtype=float)
        self._require("sample", drawn.shape == (rounds,), f"gave {drawn.shape}, not ({rounds},)")
        known = np.isin(drawn, range(len(self.symbols))).all()
        self._require("sample", known, f"must give indices from 0 to {len(self.symbols) - 1}")
        return drawn.astype(int)

    def latents(self, seen: np.ndarray) -> dict[str, np.ndarray]:
        with self._calling("latents"):
            given = self.task.latents(seen.copy())
        named = isinstance(given, Mapping) and "h" in given
        self._require("latents", named, "must give a dict that has the key 'h'")
        for name in given:
            usable = str(name).isidentifier() and name not in (*RESERVED, "game", "round")
            self._require("latents", usable, f"cannot call a latent {name!r}")
        return {name: self._array("latents", x, seen) for name, x in given.items()}

    def predict(self, seen: np.ndarray) -> np.ndarray:
        with self._calling("predict"):
            given = self.task.predict(seen.copy())
        found, shape = self._array("predict", given, seen), (*seen.shape, len(self.answers))
        self._require("predict", found.shape == shape, f"gave {np.shape(given)}, not {shape}")
        proper = (found > 0).all() and np.allclose(found.sum(-1), 1)
        self._require("predict", proper, "must give probabilities above 0 that sum to 1")
        return found

    def _try(self) -> None:
        """A latent that sees the future, or other games, would be probed as if a model could."""
        rounds = self.task.max_rounds
        seen, again = (
            np.array([self.sample(np.random.default_rng(i), rounds) for i in range(16)])
            for _ in range(2)
        )
        self._require("sample", (seen == again).all(), "must draw only from the rng it is given")
        for method, of in {
            "latents": self.latents,
            "predict": lambda x: {"": self.predict(x)},
        }.items():
            whole = of(seen)
            for kept in {1, rounds // 2 or 1, rounds}:
                changed = seen[:8].copy()
                changed[:, kept:] = seen[8:, kept:]
                part = of(changed)
                same = all(np.allclose(x[:, :kept], whole[k][:8, :kept]) for k, x in part.items())
                self._require(method, same, "must depend only on its own game's rounds so far")

    def _array(self, method: str, given: Any, seen: np.ndarray) -> np.ndarray:
        with self._calling(method):
            found = np.asarray(given, dtype=float)
        fits = found.shape[:2] == seen.shape and found.ndim <= 3 and found.size > 0
        self._require(method, fits, f"gave {found.shape} for (game, round) = {seen.shape}")
        self._require(method, np.isfinite(found).all(), "gave a value that is not finite")
        found = found.reshape(*seen.shape, -1)
        self._require(method, found.shape[2] <= MAX_WIDTH, f"gave over {MAX_WIDTH} columns")
        return found

    def _texts(self, name: str, given: Any) -> tuple[str, ...]:
        texts = tuple(given) if isinstance(given, list | tuple) else ()
        usable = all(isinstance(x, str) and x.strip() for x in texts)
        usable = usable and 2 <= len(set(texts)) == len(texts) <= MAX_WIDTH
        self._require(name, usable, f"must list 2 to {MAX_WIDTH} different texts")
        return texts

    def _require(self, member: str, holds: object, otherwise: str) -> None:
        if not holds:
            raise InputError(f"The task's {self._name}.{member} {otherwise}.")

    @contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        own = getattr(type(self.task), method) is not getattr(SequenceTask, method)
        self._require(method, own, "is not defined")
        try:
            yield
        except Exception as error:  # The user's code can fail in any way.
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"The task's {self._name}.{method} raised {cause}") from error
