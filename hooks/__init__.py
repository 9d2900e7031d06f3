"""Run a Hugging Face model fast: read activations, score tokens, sum attention. Knows no task."""

from beliefprobe.hooks.dialogue import Dialogue
from beliefprobe.hooks.engine import Engine
from beliefprobe.hooks.loading import load, untrained_twin
from beliefprobe.hooks.queries import Attention, Context, Query, Reader, Reading

__all__ = [
    "Attention",
    "Context",
    "Dialogue",
    "Engine",
    "Query",
    "Reader",
    "Reading",
    "load",
    "untrained_twin",
]
