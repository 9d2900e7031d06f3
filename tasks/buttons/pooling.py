"""One agent's games from several files, with no game counted twice."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons.files import SUFFIXES, read_file
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.history import History
from beliefprobe.tasks.buttons.table import UNNAMED
from beliefprobe.tasks.reading.cells import respellings

_STRETCH = 8  # games in a row: single short games can be alike by chance


def read_all(paths: Sequence[Path], game: Game) -> dict[str, tuple[History, Game]]:
    """Each agent's games in these files and folders, and their settings, in any order of files.

    Among several files, one that names no agent is an agent of its own. An agent whose logs differ
    in their number of buttons is one agent for each number.
    """
    files = sorted({file for path in paths for file in files_at(path)})
    parts: dict[str, dict[Game, dict[Path, History]]] = defaultdict(lambda: defaultdict(dict))
    first_file: dict[str, Path] = {}
    stems = Counter(file.stem for file in files)
    for file in files:
        own_name = file.stem if stems[file.stem] == 1 else str(file)
        histories, played = read_file(file, game, own_name if len(files) > 1 else UNNAMED)
        for name, history in histories.items():
            parts[name][played][file] = history
            first_file.setdefault(name, file)
    if first := respellings(parts):
        name = min(first)
        raise InputError(f"{first_file[name]}: agent '{name}' is also spelt '{first[name]}'.")
    pooled = {}
    for name, by_game in sorted(parts.items()):
        for played in sorted(by_game, key=lambda x: x.buttons):
            label = name if len(by_game) == 1 else f"{name} ({played.buttons} buttons)"
            pooled[label] = _pool(label, by_game[played]), played
    return pooled


def files_at(path: Path) -> list[Path]:
    """The file itself, or the tables and logs below a folder."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"{path} is not a run folder, and holds no games table or log.")
    return found


def _pool(name: str, by_file: dict[Path, History]) -> History:
    if len(by_file) == 1:
        return next(iter(by_file.values()))
    _refuse_copies(name, by_file)
    return History.join(
        [
            replace(history, games=np.char.add(f"{file.name}:", history.games.astype(str)))
            for file, history in by_file.items()
        ]
    )


def _refuse_copies(name: str, by_file: dict[Path, History]) -> None:
    """A game counted twice narrows every interval, and is on both sides of a held-out split."""
    stretches = {file: _stretches(history) for file, history in by_file.items()}
    holders: dict[bytes, list[Path]] = defaultdict(list)
    for file, own in stretches.items():
        shared = Counter(other for stretch in own for other in holders[stretch])
        for other, count in shared.items():
            if count > min(len(own), len(stretches[other])) / 2:
                raise InputError(
                    f"{other} and {file} hold the same games of {name}. Give only one."
                )
        for stretch in own:
            holders[stretch].append(file)


def _stretches(history: History) -> set[bytes]:
    """What happened in each few games in a row, whatever they are called."""
    by_round = np.dstack([history.choices, history.outcomes, history.available]).astype(np.int8)
    games = [by_round[i, :rounds].tobytes() for i, rounds in enumerate(history.rounds)]
    return {b"|".join(games[i : i + _STRETCH]) for i in range(len(games) - _STRETCH + 1)}
