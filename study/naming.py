"""What runs are called, when several stand side by side."""

from collections.abc import Sequence
from pathlib import Path

from beliefprobe.study.folder import Run


def run_names(runs: Sequence[Run], taken: Sequence[str] = ()) -> list[str]:
    """Each run goes by its model's name, or by its folder if something else has that name too."""
    models = [run.settings.model for run in runs]
    return [
        model if [*taken, *models].count(model) == 1 else str(run.path)
        for run, model in zip(runs, models, strict=True)
    ]


def short_names(names: Sequence[str]) -> list[str]:
    """Without their folders or owners, if that leaves them distinct."""
    short = [Path(name).name for name in names]
    return short if len(set(short)) == len(names) else list(names)
