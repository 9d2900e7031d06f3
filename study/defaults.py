"""Defaults that the command line shows without importing a library."""

DOSES = (-2.0, -1.0, 1.0, 2.0)
FLIPS = 2  # for each game
GAMES = 200
LAG = 3  # rounds from the changed outcome to the question, at most
NEW_GAMES = 100  # under an intervention
ORGANISM_STEPS = 1000
PAIRS = 100
PAPER_GAMES = 1400
PPO_STEPS = 5_000_000
REPEATS = 3
TARGETS = ("h", "p", "map")

CANDIDATES = 64  # replies drawn for each item
HEADS = 4
SAMPLES = 8
SENTENCES = 8
WINDOWS = 6

ORDER_GAMES = 20
ORDER_ROUNDS = 4
TOLERANCE = 0.01
