"""Which kind of `Seat` a task gets."""

from typing import Any

from beliefprobe.experiments.logs import LogReader, LogTexts
from beliefprobe.experiments.play import Player
from beliefprobe.experiments.reasoning import Thinker
from beliefprobe.experiments.seat import Seat, Texts
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Dialogue, Engine
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.protocol import LogTask


def seated(engine: Engine, task: Any, **options: Any) -> Seat:
    if isinstance(task, LogTask):
        return LogReader(engine, task, **options)
    if task.reasoning:
        return Thinker(engine, task, task.reasoning, **options)
    return Player(engine, task, **options)


def texts_of(dialogue: Dialogue, task: Any) -> Texts:
    """Its tokens, for a caller who has no model."""
    if isinstance(task, LogTask):
        return LogTexts(dialogue, task)
    return Transcripts(dialogue, Script(task.prompt, task.game), task.game)
