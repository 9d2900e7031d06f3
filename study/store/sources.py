"""What a fit is given, as its subjects: runs, tables, logs, folders of them, or a DataFrame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.store.manifest import MANIFEST
from beliefprobe.study.store.naming import run_names
from beliefprobe.study.store.run import Run
from beliefprobe.tasks import Game, from_table
from beliefprobe.tasks.buttons.files import is_log
from beliefprobe.tasks.buttons.pooling import files_at, read_all
from beliefprobe.tasks.motion import read_estimates
from beliefprobe.tasks.reading.cells import respellings

Source: TypeAlias = str | Path | Run | pd.DataFrame


class Subject(NamedTuple):
    name: str
    history: Any  # a `History`, but for a run whose task has no buttons
    game: Game
    seed: int
    run: Run | None = None


def subject_of(run: Run, seed: int | None, name: str | None = None) -> Subject:
    return Subject(name or run.settings.model, run.history, run.settings.game, run.seed(seed), run)


def estimates_of(sources: Sequence[Source]) -> dict[str, pd.DataFrame]:
    """Each subject's motion estimates. There are none in runs, logs and games tables."""
    tables: list[Any] = [x for x in sources if isinstance(x, pd.DataFrame)]
    found = [x for place in _places(sources) for x in files_at(place)]
    if any(is_log(file) or not file.is_file() for file in found):
        return {}  # A run has its manifest, and `subjects_of` names a file that is missing.
    subjects: dict[str, pd.DataFrame] = {}
    for i, table in enumerate(tables + sorted(set(found))):
        own, name = read_estimates(table), table if isinstance(table, Path) else "A DataFrame"
        if i and bool(own) != bool(subjects):
            raise InputError(f"{name}: give games or motion estimates, not both.")
        if twice := own.keys() & subjects.keys():
            raise InputError(
                f"{name}: subject {min(twice)} is in another table too. Join or renumber them."
            )
        subjects |= own
        if first := respellings(subjects):
            raise InputError(f"{name}: subject '{min(first)}' is also spelt '{first[min(first)]}'.")
    return subjects


def _places(sources: Sequence[Source]) -> list[Path]:
    return [
        x.path if isinstance(x, Run) else Path(x)
        for x in sources
        if not isinstance(x, pd.DataFrame)
    ]


def subjects_of(sources: Sequence[Source], game: Game | None, seed: int | None) -> list[Subject]:
    """Files that name one agent are pooled; runs never are."""
    tables = [x for x in sources if isinstance(x, pd.DataFrame)]
    places = _places(sources)
    found = [file for place in places for file in files_at(place)]
    folders = list(
        dict.fromkeys(file.parent for file in found if file.name == MANIFEST and file not in places)
    )
    # A table that was named is wanted, even if it lies in a run's folder.
    files = [x for x in found if x in places or not any(map(x.is_relative_to, folders))]
    if not sources or len(tables) + bool(files) > 1:
        raise InputError("Give runs with files, or runs with one DataFrame.")

    rules, runs = game or Game(), [Run.open(folder).require_complete() for folder in folders]
    if tables:
        played = {name: (x, rules) for name, x in from_table(tables[0], rules).items()}
    else:
        played = read_all(files, rules)
    subjects = [Subject(name, history, own, seed or 0) for name, (history, own) in played.items()]
    if subjects:
        _check_buttons(subjects, rules, only_logs=not tables and all(map(is_log, files)))
    for run, name in zip(runs, run_names(runs, list(played)), strict=True):
        if not played and game not in (None, run.settings.game):
            raise InputError(f"{run.path} was played with other game settings; leave them out.")
        subjects.append(subject_of(run, seed, name))
    return subjects


def _check_buttons(subjects: list[Subject], rules: Game, *, only_logs: bool) -> None:
    """A log states its number of buttons, and a table has that of the settings."""
    histories = [subject.history for subject in subjects if subject.game == rules]
    if not histories and "buttons" in rules.model_fields_set:
        raise InputError(
            f"No log here has {rules.buttons} buttons. Logs state their own; leave it unset."
        )
    if not only_logs and all(history.lacks(rules.buttons - 1) for history in histories):
        raise InputError(
            f"Button {rules.letters[-1]} is never chosen or biased in this table. "
            "If the game has fewer buttons, say so: --setting buttons=N."
        )
