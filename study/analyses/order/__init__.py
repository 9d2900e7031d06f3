"""How much the order of a list moves an answer, and the answer without it."""

from typing import Any

from beliefprobe.study.options import GameOptions, ModelOptions, Prompted, flag, free

GAMES, ROUNDS = 20, 4


class OrderOptions(ModelOptions, Prompted, GameOptions):
    """Measure what reordering a list does, and average it away."""

    command, opens = "order", True
    out: Any = free(None, "The run folder.  [default: runs/MODEL-order]", metavar="FOLDER")
    lists: Any = flag(None, "Your own.  [default: games' evidence]", metavar="FILE.toml")
    games: int | None = flag(None, f"How many games to reorder.  [default: {GAMES}]")
    rounds: int | None = flag(None, f"Of each game.  [default: {ROUNDS}]")
    method: str = flag("auto", "exact (up to 7 items), monte-carlo, or auto: exact up to 5.")
    tolerance: float = flag(0.01, "The standard error that Monte Carlo leaves in a probability.")
