"""The checks that a model passes before any of its numbers is trusted."""
