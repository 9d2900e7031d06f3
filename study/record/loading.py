"""Bring a stored run's model back, and make sure that it is the same one."""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from beliefprobe.errors import InputError
from beliefprobe.study.common.progress import say
from beliefprobe.study.options import Loading, Reloading
from beliefprobe.study.record import released
from beliefprobe.study.store.identity import model_facts
from beliefprobe.study.store.models import pinned
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.protocol import Task

if TYPE_CHECKING:
    from beliefprobe.experiments.seat import Seat
    from beliefprobe.hooks import Engine

_loaded: WeakSet[Any] = WeakSet()  # the models that commands have read from disk


@dataclass
class Held:
    """Given as the `model` of `play`, it keeps the engine for the later steps of the same run."""

    model: Any
    engine: "Engine | None" = None


def load(model: Any, tokenizer: Any, **options: Any) -> "Engine":
    """`hooks.load`, once any model that an earlier command has finished with is gone."""
    from beliefprobe import hooks

    if not isinstance(model, str | Path):
        return hooks.load(model, tokenizer, **options)
    free_models()
    engine = hooks.load(model, tokenizer, **options)
    _loaded.add(engine.model)
    return engine


def free_models() -> None:
    """accelerate's hooks and 4-bit weights hold a model in reference cycles."""
    if _loaded:
        gc.collect()


def reload(run: Run, options: Reloading) -> "Engine":
    """The options need a `model` only if the run's was in memory, or has moved, and a `task`
    only if it is the user's own."""
    run.attach(options.task)
    model = options.model
    if isinstance(model, Held):
        if model.engine:
            return model.engine
        model = model.model
    say(f"Loading {run.settings.model}")
    subject = run.manifest.subject
    source = pinned(run.settings.model, subject.revision) if model is None else model
    try:
        engine = load(source, dtype=subject.dtype, **options.those_of(Loading))
    except InputError as error:
        hint = " If the run's model is elsewhere, give it with --model." if model is None else ""
        raise InputError(f"{error}{hint}") from error
    _refuse_another_model(run, engine)
    if (player := seat(run, engine)).transcripts.digest() != subject.tokens_hash:
        raise InputError(
            f"This tokenizer or template is not the one with which {run.path} was played."
        )
    engine.verify(player.longest_game)
    return engine


def _refuse_another_model(run: Run, engine: "Engine") -> None:
    stored = run.manifest.subject
    found = stored.model_differences(stored.model_copy(update=model_facts(engine)))
    if not found and released.contradicts(run, engine):
        found = [released.CONTRADICTED]
    if found:
        raise InputError(
            f"This model's config or weights are not those with which {run.path} was played: "
            f"{found[0]}."
        )


def seat(run: Run, engine: "Engine", task: Task | None = None, **changes: Any) -> "Seat":
    """With the run's task and settings, but for the `changes`. It sums no attention."""
    from beliefprobe.experiments.players import seated

    options = {"chat": run.manifest.subject.chat, "forks": run.settings.forks, "attention": False}
    return seated(engine, task or run.task, **options | changes)
