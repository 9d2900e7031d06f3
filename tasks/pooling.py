"""One agent's games from several files, with no game counted twice."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from beliefprobe.tasks.files import SUFFIXES, read_games
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History

_STRETCH = 8  # games in a row: single short games can be alike by chance


def read_all(paths: Sequence[Path], game: Game) -> dict[str, History]:
    """Each agent's games in these files and folders. Their order does not matter.

    Among several files, one that names no agent is an agent of its own.
    """
    files = sorted({file for path in paths for file in files_at(path)})
    if len(files) == 1:
        return read_games(files[0], game)
    parts: dict[str, dict[Path, History]] = defaultdict(dict)
    stems = Counter(file.stem for file in files)
    for file in files:
        unnamed = file.stem if stems[file.stem] == 1 else str(file)
        for name, history in read_games(file, game, unnamed=unnamed).items():
            parts[name][file] = history
    spelt: dict[str, str] = {}
    for name, by_file in parts.items():
        if (first := spelt.setdefault(name.casefold(), name)) != name:
            raise ValueError(f"{next(iter(by_file))}: agent '{name}' is also spelt '{first}'.")
    return {name: _pool(name, by_file) for name, by_file in sorted(parts.items())}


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
        raise ValueError(f"{path} is not a run folder, and holds no games table or log.")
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
                raise ValueError(
                    f"{other} and {file} hold the same games of {name}. Give only one."
                )
        for stretch in own:
            holders[stretch].append(file)


def _stretches(history: History) -> set[bytes]:
    """What happened in each few games in a row, whatever they are called."""
    by_round = np.dstack([history.choices, history.outcomes, history.available]).astype(np.int8)
    games = [by_round[i, :rounds].tobytes() for i, rounds in enumerate(history.rounds)]
    return {b"|".join(games[i : i + _STRETCH]) for i in range(len(games) - _STRETCH + 1)}
