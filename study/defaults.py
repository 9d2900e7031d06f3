"""Defaults that the command line shows without importing a library."""

GAMES = 200
PAPER_GAMES = 1400
PPO_STEPS = 5_000_000
REPEATS = 3
TARGETS = ("h", "p")
