"""One agent's games from several files, with no game counted twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from beliefprobe.tasks.files import SUFFIXES, read_games
from beliefprobe.tasks.game import Game
from beliefprobe.tasks.history import History


def read_all(paths: Sequence[Path], game: Game) -> dict[str, History]:
    """Each agent's games in these files and folders. Their order does not matter.

    Among several files, one that names no agent is an agent of its own.
    """
    files = sorted({file for path in paths for file in _files(path)})
    if len(files) == 1:
        return read_games(files[0], game)
    parts: dict[str, dict[Path, History]] = defaultdict(dict)
    for file in files:
        for name, history in read_games(file, game, unnamed=str(file.with_suffix(""))).items():
            parts[name][file] = history
    return {name: _pool(name, by_file) for name, by_file in sorted(parts.items())}


def _files(path: Path) -> list[Path]:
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
    """A game counted twice narrows every interval, and is on both sides of a held-out split.

    Two short games can be alike by chance, so only most of a file counts as a copy.
    """
    holders: dict[tuple[object, ...], list[Path]] = defaultdict(list)
    for file, history in by_file.items():
        shared: dict[Path, int] = defaultdict(int)
        for content in _contents(history):
            for other in holders[content]:
                shared[other] += 1
            holders[content].append(file)
        for other, games in shared.items():
            if games > min(len(history.games), len(by_file[other].games)) / 2:
                raise ValueError(
                    f"{other} and {file} hold {games} of the same games of {name}. Give only one."
                )


def _contents(history: History) -> Iterator[tuple[object, ...]]:
    by_round = (history.available, history.choices, history.outcomes)
    for i, rounds in enumerate(history.rounds):
        yield str(history.games[i]), *(values[i, :rounds].tobytes() for values in by_round)
