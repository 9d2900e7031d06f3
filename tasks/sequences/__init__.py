"""Tasks in which a model reads a row of symbols: a hidden Markov model, or one of your own."""
