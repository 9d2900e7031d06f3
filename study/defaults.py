"""Defaults that the command line shows without importing a library."""

FLIPS = 2  # for each game
GAMES = 200
ORGANISM_STEPS = 1000
PAPER_GAMES = 1400
PPO_STEPS = 5_000_000
REPEATS = 3
TARGETS = ("h", "p", "map")
