"""From the options of `play` to the settings of a run, and whether a folder can take that run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study.common import limits
from beliefprobe.study.common.choosing import several_of, window
from beliefprobe.study.record import GAMES, PlayOptions
from beliefprobe.study.store.manifest import (
    MANIFEST,
    RunManifest,
    Settings,
    occupant,
    refuse_if_different,
)
from beliefprobe.study.store.models import card_of, name_of
from beliefprobe.study.store.run import HOOKS, Run, hook_named
from beliefprobe.study.store.sources import Source, subjects_of
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.counterfactuals import check_replayable, digest, same_deals
from beliefprobe.tasks.catalogue import BUILT_IN, OF_BUTTONS
from beliefprobe.tasks.protocol import LogTask, Task


@dataclass(frozen=True)
class Schedule:
    """The games that a folder is to hold."""

    folder: Path
    settings: Settings
    task: Task
    fixed: History | None  # the games to replay

    @classmethod
    def of(cls, options: PlayOptions) -> Self:
        """It stores every layer, until it is told `with_layers`."""
        model, games, fixed = options.model, options.games, None
        card = card_of(model)
        choose = partial(
            card.task_for, options.task, prompt=options.prompt, presses=options.presses
        )
        task = choose(options.game)
        suffix = "" if task.name == "buttons" else f"-{task.name}"
        folder = Path(options.out or Path("runs", Path(name_of(model)).name + suffix))
        if games is None and (folder / MANIFEST).exists():
            games = Run.open(folder).settings.games
        if options.replay is not None:
            if task.name not in OF_BUTTONS or options.presses:
                raise InputError("--replay is for buttons, and for watch without --presses.")
            stated = options.game or (card.game and card.task == task.name)
            fixed, game = _fixed_games(options.replay, task.game if stated else None, games)
            task = choose(game)
        if (reasoning := options.how_to_reason()) and task.name != "buttons":
            raise InputError(
                f"--reasoning is for buttons: in {task.name}, the model writes nothing."
            )
        if games is None:
            games = len(fixed.games) if fixed else GAMES
        inside, sites = set(map(hook_named, options.hooks)), options.sites
        wanted = several_of("site", task.sites if sites is None else sites, task.sites)
        values = {
            "model": name_of(model),
            "games": games,
            "seed": options.seed,
            "forks": options.forks,
            "task": task.name,
            "game": task.game,
            "prompt": task.prompt,
            "presses": None if fixed else getattr(task, "presses", None),
            "hooks": [name for name in HOOKS[1:] if name in inside],
            "replay": fixed and digest(fixed),
            "reasoning": reasoning,
            # The claims rest on the site of the answer.
            "sites": [site for site in task.sites if site in (task.answer_site, *wanted)],
            "attention": options.attention,
        }
        settings = Settings.parse(values)
        limits.check_count("games", settings.games, 1, limits.GAMES)
        return cls(folder, settings, settings.as_task() if task.name in BUILT_IN else task, fixed)

    def with_layers(self, layers: str | Sequence[int] | None, depth: int) -> Self:
        chosen = window("layer", layers, depth)
        change = {"layers": chosen if len(chosen) < depth else None}
        return replace(self, settings=self.settings.model_copy(update=change))

    def deal(self) -> Any:
        if self.fixed:
            return self.task.replayed(self.fixed, seed=self.settings.seed)
        return self.task.deal(range(self.settings.games), seed=self.settings.seed)

    def claim(self, layers: str | Sequence[int] | None) -> RunManifest | None:
        """The manifest of this same run, with any number of games; None if the folder is free.
        Anything else is refused."""
        if not occupant(self.folder):
            return None
        stored = Run.open(self.folder).manifest
        wanted = self.with_layers(layers, stored.subject.layers).settings
        if wanted.games != stored.settings.games and self._holds(self.sound(stored)):
            same = stored.settings.model_dump(include={"games", "replay"})
            wanted = wanted.model_copy(update=same)
        refuse_if_different(self.folder, stored.settings, wanted)
        if isinstance(self.task, LogTask) and not self.sound(stored).deals_as(self.task):
            raise FileExistsError(
                f"{self.folder} holds other games than the task, or its agent's file, now gives. "
                "Choose another folder with --out."
            )
        return stored

    def sound(self, stored: RunManifest) -> Run:
        """The folder's run without its damaged shards, whose games will be played again."""
        run = Run(self.folder, stored)
        return run.without(run.shards.damaged(thorough=not stored.sealed))

    def _holds(self, run: Run) -> bool:
        """Whether every game that the run has finished is one of these."""
        if not self.fixed:
            if (last := max(run.finished, default=0)) >= self.settings.games:
                raise FileExistsError(
                    f"{self.folder} holds another run: games is {run.settings.games}, not "
                    f"{self.settings.games}. It has game {last}, so ask for more than {last}."
                )
            return not run.settings.replay
        same = self.fixed.take(np.flatnonzero(np.isin(self.fixed.games, run.finished)))
        return bool(run.settings.replay) and (
            not run.finished or digest(same) == digest(run.history)
        )


def _fixed_games(source: Source, game: Game | None, count: int | None) -> tuple[History, Game]:
    """Every agent's games in turn. They keep their numbers, unless those clash or are names."""
    subjects = subjects_of([source], game, None)
    if not all(isinstance(subject.history, History) for subject in subjects):
        raise InputError("Only runs of buttons or watch have presses to replay.")
    if len({subject.game for subject in subjects}) > 1:
        raise InputError("The runs to replay have different game settings. Give one of them.")
    for one, other in combinations(subjects, 2):
        if same_deals(one.history, other.history):
            raise InputError(
                f"{one.name} and {other.name} were dealt the same games, which would then stand on "
                "both sides of a held-out split. Replay one of them."
            )
    history, game = History.join([subject.history for subject in subjects]), subjects[0].game
    if count is not None and not 1 <= count <= len(history.games):
        raise InputError(f"There are {len(history.games)} games to replay, not {count}.")
    history = history.take(np.arange(count or len(history.games)))
    check_replayable(history, game)
    if history.games.dtype.kind != "i" or (np.diff(history.games) <= 0).any():
        history = replace(history, games=np.arange(len(history.games)))
    return history, game
