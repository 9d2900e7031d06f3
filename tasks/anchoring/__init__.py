"""The anchoring and order tasks: their designs, their lists, and numbers in words."""
