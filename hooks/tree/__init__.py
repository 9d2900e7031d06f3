"""The fast path: a tree of tokens, in which a prefix is computed and stored once."""
