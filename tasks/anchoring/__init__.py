"""The anchoring and order tasks: their designs and their lists."""
