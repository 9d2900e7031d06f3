"""Whether an agent blends its bias with the evidence, or switches between the two."""
