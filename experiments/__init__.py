"""One file per experiment, joining a task, a model and an analysis. Knows no run folder."""
