"""Run a Hugging Face model fast: read, edit, sum attention, generate. Knows no task."""

from beliefprobe.hooks.dialogue import Dialogue
from beliefprobe.hooks.edits import Ablate, Add, Apply, Block, Edit, ProjectOut, Replace
from beliefprobe.hooks.engine import Engine
from beliefprobe.hooks.generation import Written
from beliefprobe.hooks.loading.load import load, untrained_twin
from beliefprobe.hooks.queries import Attention, Context, Query, Reader, Reading

__all__ = [
    "Ablate",
    "Add",
    "Apply",
    "Attention",
    "Block",
    "Context",
    "Dialogue",
    "Edit",
    "Engine",
    "ProjectOut",
    "Query",
    "Reader",
    "Reading",
    "Replace",
    "Written",
    "load",
    "untrained_twin",
]
