"""The cognitive model: its fit, its rivals, and the checks that β must pass."""
