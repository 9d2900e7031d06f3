"""Behaviour in, parameters out."""

from beliefprobe.fitting.cognitive.description import describe
from beliefprobe.fitting.cognitive.fit import fit_agent, point_fit
from beliefprobe.fitting.cognitive.result import Fit
from beliefprobe.stats import Estimate

__all__ = ["Estimate", "Fit", "describe", "fit_agent", "point_fit"]
