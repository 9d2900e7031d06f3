"""The tasks, their prompts, the agents that play them, and the games table. No torch."""

from beliefprobe.tasks.buttons.agents import load_agent, published_agents
from beliefprobe.tasks.buttons.cognition import Agent
from beliefprobe.tasks.buttons.files import read_games
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import History
from beliefprobe.tasks.buttons.memories import Memory
from beliefprobe.tasks.buttons.prompts import Prompt
from beliefprobe.tasks.buttons.reasoning import Reasoning
from beliefprobe.tasks.buttons.simulation import simulate
from beliefprobe.tasks.buttons.table import from_table, to_table
from beliefprobe.tasks.buttons.watch import Log
from beliefprobe.tasks.numbers.numerals import read_number
from beliefprobe.tasks.sequences.hmm import Hmm
from beliefprobe.tasks.sequences.own import SequenceTask

__all__ = [
    "Agent",
    "Game",
    "History",
    "Hmm",
    "Log",
    "Memory",
    "Prompt",
    "Reasoning",
    "SequenceTask",
    "from_table",
    "load_agent",
    "published_agents",
    "read_games",
    "read_number",
    "simulate",
    "to_table",
]
