"""Each task's `BeliefModel`."""

from beliefprobe.fitting.beliefs.observers import IdealObserver
from beliefprobe.fitting.beliefs.players import Playing
from beliefprobe.fitting.beliefs.watchers import Watching
from beliefprobe.fitting.protocol import BeliefModel
from beliefprobe.tasks.buttons.watch import Watch
from beliefprobe.tasks.protocol import Task
from beliefprobe.tasks.sequences.task import Symbols


def belief_model(task: Task) -> BeliefModel:
    if isinstance(task, Symbols):
        return IdealObserver(task)
    return Watching(task) if isinstance(task, Watch) else Playing(task)
