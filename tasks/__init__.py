"""The game, its prompts, the cognitive model run forwards, and the games table. No torch."""

from beliefprobe.tasks.cognition import Agent, simulate
from beliefprobe.tasks.files import read_games
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History
from beliefprobe.tasks.prompts import Prompt
from beliefprobe.tasks.table import from_table, to_table

__all__ = ["Agent", "Game", "History", "Prompt", "from_table", "read_games", "simulate", "to_table"]
