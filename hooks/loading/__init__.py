"""From a checkpoint to an engine, in a precision that is accurate on it."""
