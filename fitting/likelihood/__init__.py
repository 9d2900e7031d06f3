"""The likelihood of button choices that every fit shares, and its optimiser."""
