"""The claims that a run supports, judged from its stored analyses."""
