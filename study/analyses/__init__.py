"""A folder for each analysis, which the registry finds. See docs/extending.md."""
