"""Which heads and MLPs carry a flip to the answer, and which rounds each of them weighs."""
