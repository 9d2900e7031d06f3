"""Behaviour in, parameters out."""

from beliefprobe.fitting.cognitive import Fit, agent_from, fit_agent
from beliefprobe.fitting.resampling import Estimate

__all__ = ["Estimate", "Fit", "agent_from", "fit_agent"]
