"""Behaviour in, parameters out."""

from beliefprobe.fitting.behaviour import describe
from beliefprobe.fitting.cognitive import Fit, fit_agent, point_fit
from beliefprobe.fitting.resampling import Estimate

__all__ = ["Estimate", "Fit", "describe", "fit_agent", "point_fit"]
