"""One command's work on an experiment's folder: load the model, and do the missing parts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from beliefprobe.study.analysis import Result
from beliefprobe.study.common.progress import counted, progress, say
from beliefprobe.study.options import Precise
from beliefprobe.study.record import released
from beliefprobe.study.record.loading import load
from beliefprobe.study.store import earlier
from beliefprobe.study.store.experiment import RESULTS, Experiment
from beliefprobe.study.store.files import locked
from beliefprobe.study.store.identity import Loaded, model_facts
from beliefprobe.study.store.manifest import (
    MANIFEST,
    Execution,
    ExperimentManifest,
    ExperimentSettings,
    occupant,
    refuse_if_different,
)
from beliefprobe.study.store.models import name_of
from beliefprobe.study.store.parts import Parts
from beliefprobe.study.store.stored import Stored

if TYPE_CHECKING:
    from beliefprobe.hooks.loading.rounding import Trial

AnyResult = TypeVar("AnyResult", bound=Result)


class Session:
    """Even a finished folder needs the model, as a name does not vouch for its weights."""

    def __init__(self, options: Any, kind: Any, plan: dict[str, Any], trial: "Trial") -> None:
        """`options` has the `model`, `out` and `chat`, and those of `Precise`."""
        self._settings = ExperimentSettings(
            experiment=kind, model=name_of(options.model), plan=plan
        )
        self._folder = Path(
            options.out or Path("runs", f"{Path(self._settings.model).name}-{kind}")
        )
        if (stored := self._find()) and options.dtype == "auto":
            options = options.but(dtype=stored.manifest.subject.dtype)  # `auto` varies by machine.

        say(f"Loading {self._settings.model}")
        from beliefprobe import hooks

        resumes = stored is not None and not _may_be_misread(stored)
        loading = options.those_of(Precise)
        self.engine = load(options.model, trial=None if resumes else trial, **loading)
        if reason := self.engine.plain_reason():
            say(f"This model takes the plain path, which is exact but slow: {reason}.")
        self.dialogue = hooks.Dialogue(self.engine.tokenizer, chat=options.chat)
        self._tokens, self._start = self.engine.network.tokens_computed, time.perf_counter()

    @contextmanager
    def writing(self) -> Iterator[Experiment]:
        """Enter it after every check, so that a refused command leaves no folder."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder):
            yield self._started()

    def finish(self, stored: Experiment, analyse: Callable[[Experiment], AnyResult]) -> AnyResult:
        """Store the results, and add the cost. Its `seconds` leave out loading and the analysis."""
        tokens = self.engine.network.tokens_computed - self._tokens
        cost = {"tokens": tokens, "seconds": time.perf_counter() - self._start}
        result = analyse(stored)
        Stored(result.dump(), result.tables).write(stored.path / RESULTS)
        earlier.ask_for_report(stored.path)
        precision = {"dtype": self.engine.precision, "rounding": stored.manifest.execution.rounding}
        return result.model_copy(update=cost | precision)

    def _find(self) -> Experiment | None:
        """This same experiment, or None if the folder is free. Anything else is refused."""
        if not (found := occupant(self._folder)):
            return None
        kind = self._settings.experiment
        if not isinstance(found, ExperimentManifest) or found.settings.experiment != kind:
            raise FileExistsError(f"{self._folder} holds another run. Choose another with --out.")
        refuse_if_different(self._folder, found.settings, self._settings)
        return Experiment(self._folder, found)

    def _started(self) -> Experiment:
        """Write the manifest, or make sure that this is its model. The caller holds the lock."""
        folder, subject = (
            self._folder,
            Loaded(
                **model_facts(self.engine),
                chat=self.dialogue.chat,
                tokens_hash=self.dialogue.digest(),
                attention_layers=self.engine.attention_layers,
            ),
        )
        if found := self._find():
            refuse_if_different(folder, stored := found.manifest.subject, subject)
            if not stored.identity:
                model = self._settings.model
                released.refuse_if_changed(folder / MANIFEST, stored, model, subject.revision)
            if damaged := found.damaged():
                say(f"{damaged[0]} is damaged, and will be measured again.")
                earlier.outdate(folder, [folder / RESULTS, *damaged])
            if not _may_be_misread(found):
                return found
            say(
                "An earlier version read these replies by another rule, so they are measured again."
            )
            earlier.outdate(folder, [*found.work(), folder / RESULTS, folder / MANIFEST])
        execution = Execution.of(self.engine)
        manifest = ExperimentManifest(settings=self._settings, subject=subject, execution=execution)
        manifest.write(folder)
        return Experiment(folder, manifest)


def _may_be_misread(stored: Experiment) -> bool:
    return stored.settings.experiment == "anchor" and stored.manifest.format_version == 1


def missing(parts: Parts, count: int, label: str) -> Iterator[int]:
    """Those of so many parts that are not done, with their progress shown."""
    if todo := sorted(set(range(count)) - set(parts.done)):
        with progress(label, count, done=count - len(todo)) as advance:
            yield from counted(todo, advance)
