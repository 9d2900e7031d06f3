"""One command's work on an experiment's folder. The model is loaded only if work is left."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefprobe.study.manifest import refuse_if_different
from beliefprobe.study.progress import say
from beliefprobe.study.records import Experiment, Settings

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine


class Job:
    def __init__(
        self,
        model: Any,
        out: str | Path | None,
        settings: Settings,
        *,
        chat: bool | None,
        tokenizer: Any = None,
        device: str = "auto",
        dtype: str = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        name = f"{Path(settings.model).name}-{settings.experiment}"
        self.folder, self._settings = Path(out or Path("runs", name)), settings
        self._stored, self._model = Experiment.find(self.folder, settings), (model, tokenizer)
        given = {"dtype": None if dtype == "auto" else dtype, "chat": chat}
        if self._stored:
            subject = self._stored.manifest.subject
            asked = {key: value for key, value in given.items() if value is not None}
            refuse_if_different(self.folder, subject, subject.model_copy(update=asked))
            dtype, chat = subject.dtype, subject.chat  # Another machine might pick another.
        self.chat, self._tokens = chat, 0
        self._start: float | None = None
        self._options: dict[str, Any] = {
            "device": device,
            "dtype": dtype,
            "trust_remote_code": trust_remote_code,
        }

    @cached_property
    def engine(self) -> "Engine":
        from beliefprobe import hooks

        say(f"Loading {self._settings.model}")
        engine = hooks.load(*self._model, **self._options)
        if reason := engine.plain_reason():
            say(f"This model takes the plain path, which is exact but slow: {reason}.")
        self._tokens, self._start = engine.network.tokens_computed, time.perf_counter()
        return engine

    def missing(self, stage: str, parts: int) -> list[int]:
        done = set(self._stored.stage(stage).done) if self._stored else set()
        return [part for part in range(parts) if part not in done]

    def begin(self) -> Experiment:
        """Called after every check, so that a refused command leaves no folder."""
        chat = bool(self.engine.tokenizer.chat_template) if self.chat is None else self.chat
        self._stored = Experiment.start(self.folder, self._settings, self.engine, chat)
        return self._stored

    def cost(self) -> dict[str, Any]:
        """The tokens computed, and the seconds since the model was loaded."""
        if self._start is None:
            return {"tokens": 0, "seconds": 0.0}
        tokens = self.engine.network.tokens_computed - self._tokens
        return {"tokens": tokens, "seconds": time.perf_counter() - self._start}
