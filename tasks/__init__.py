"""The game, its prompts, the agents that play it, and the games table. No torch."""

from beliefprobe.tasks.agents import load_agent, published_agents
from beliefprobe.tasks.cognition import Agent
from beliefprobe.tasks.files import read_games
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History
from beliefprobe.tasks.numerals import read_number
from beliefprobe.tasks.prompts import Prompt
from beliefprobe.tasks.reasoning import Reasoning
from beliefprobe.tasks.simulation import simulate
from beliefprobe.tasks.table import from_table, to_table

__all__ = [
    "Agent",
    "Game",
    "History",
    "Prompt",
    "Reasoning",
    "from_table",
    "load_agent",
    "published_agents",
    "read_games",
    "read_number",
    "simulate",
    "to_table",
]
