"""Heads and MLPs between a text and its counterfactual: exact patches, estimates, direct parts."""
