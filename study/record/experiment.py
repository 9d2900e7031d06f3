"""One command's work on an experiment's folder: load the model, do the missing parts, report."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefprobe.study.page import report
from beliefprobe.study.progress import counted, progress, say
from beliefprobe.study.records import Experiment, Settings, Stage
from beliefprobe.study.seating import load
from beliefprobe.study.storage import locked
from beliefprobe.study.tables import Analysis

if TYPE_CHECKING:
    from beliefprobe.hooks.loading.rounding import Trial


class Job:
    """Even a finished folder needs the model, as a name does not vouch for its weights."""

    def __init__(
        self,
        model: Any,
        out: str | Path | None,
        settings: Settings,
        trial: "Trial",
        *,
        chat: bool | None,
        tokenizer: Any = None,
        device: str = "auto",
        dtype: str = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        name = f"{Path(settings.model).name}-{settings.experiment}"
        self._folder, self._settings = Path(out or Path("runs", name)), settings
        if (stored := Experiment.find(self._folder, settings)) and dtype == "auto":
            dtype = stored.manifest.subject.dtype  # Another machine might pick another.

        say(f"Loading {settings.model}")
        from beliefprobe import hooks

        loading = {"device": device, "dtype": dtype, "trust_remote_code": trust_remote_code}
        resumes = stored is not None and not stored.outdated
        self.engine = load(model, tokenizer, trial=None if resumes else trial, **loading)
        if reason := self.engine.plain_reason():
            say(f"This model takes the plain path, which is exact but slow: {reason}.")
        self.dialogue = hooks.Dialogue(self.engine.tokenizer, chat=chat)
        self._tokens, self._start = self.engine.network.tokens_computed, time.perf_counter()

    @contextmanager
    def writing(self) -> Iterator[Experiment]:
        """Enter it after every check, so that a refused command leaves no folder."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder):
            yield Experiment.start(self._folder, self._settings, self.engine, self.dialogue)

    def finish(
        self, stored: Experiment, analyse: Callable[[Experiment], Analysis]
    ) -> dict[str, Any]:
        """The command's JSON. Its `seconds` leave out loading and the analysis."""
        tokens = self.engine.network.tokens_computed - self._tokens
        cost = {"tokens": tokens, "seconds": time.perf_counter() - self._start}
        stored.store(results := analyse(stored))
        rounding = stored.manifest.execution.model_dump()["rounding"]
        precision = {"dtype": self.engine.precision, "rounding": rounding}
        return results.summary | cost | precision | report(stored)


def missing(stage: Stage, parts: int, label: str) -> Iterator[int]:
    """Those of the parts that the stage lacks, with their progress shown."""
    if todo := sorted(set(range(parts)) - set(stage.done)):
        with progress(label, parts, done=parts - len(todo)) as advance:
            yield from counted(todo, advance)
