"""From the options of `play` to the settings of a run, and whether a folder can take that run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Self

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
from beliefprobe.tasks.buttons.counterfactuals import check_replayable, digest, replayed, same_deals
from beliefprobe.tasks.buttons.game import Deal, deal
from beliefprobe.tasks.buttons.targets import SITES


@dataclass(frozen=True)
class Schedule:
    """The games that a folder is to hold."""

    folder: Path
    settings: Settings
    fixed: History | None  # the games to replay

    @classmethod
    def of(cls, options: PlayOptions) -> Self:
        """It stores every layer, until it is told `with_layers`."""
        model, games, game = options.model, options.games, options.game
        card, fixed = card_of(model), None
        folder = Path(options.out or Path("runs", Path(name_of(model)).name))
        if games is None and (folder / MANIFEST).exists():
            games = Run.open(folder).settings.games
        if options.replay is not None:
            fixed, game = _fixed_games(options.replay, game or card.game, games)
        if games is None:
            games = len(fixed.games) if fixed else GAMES
        inside = set(map(hook_named, options.hooks))
        sites = SITES if options.sites is None else options.sites
        stored = {"answer", *several_of("site", sites, SITES)}  # The claims rest on the answer.
        values = {
            "model": name_of(model),
            "games": games,
            "seed": options.seed,
            "forks": options.forks,
            "game": game or card.game or Game(),
            "prompt": card.wording(options.prompt),
            "hooks": [name for name in HOOKS[1:] if name in inside],
            "replay": fixed and digest(fixed),
            "reasoning": options.how_to_reason(),
            "sites": [site for site in SITES if site in stored],
            "attention": options.attention,
        }
        settings = Settings.parse(values)
        limits.check_count("games", settings.games, 1, limits.GAMES)
        return cls(folder, settings, fixed)

    def with_layers(self, layers: str | Sequence[int] | None, depth: int) -> Self:
        chosen = window("layer", layers, depth)
        change = {"layers": chosen if len(chosen) < depth else None}
        return replace(self, settings=self.settings.model_copy(update=change))

    def deal(self) -> Deal:
        game, seed = self.settings.game, self.settings.seed
        if self.fixed:
            return replayed(self.fixed, game, seed=seed)
        return deal(game, range(self.settings.games), seed=seed)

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
