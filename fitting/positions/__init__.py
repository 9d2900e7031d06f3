"""Effects of an anchor or of a list's order, and how they depend on position."""
