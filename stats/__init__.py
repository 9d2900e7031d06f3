"""Estimates with intervals, resampling, folds and named random streams. Imports nothing of ours."""

from beliefprobe.stats.bootstrap import mean, means
from beliefprobe.stats.estimates import Estimate, flatten
from beliefprobe.stats.folds import FOLDS
from beliefprobe.stats.streams import stream
from beliefprobe.stats.student import jackknife, paired

__all__ = ["FOLDS", "Estimate", "flatten", "jackknife", "mean", "means", "paired", "stream"]
