"""Defaults that the command line shows without importing a library."""

GAMES = 200
TARGETS = ("h", "p")
