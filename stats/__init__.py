"""Estimates with intervals, resampling, folds and named random streams. Imports nothing of ours."""
