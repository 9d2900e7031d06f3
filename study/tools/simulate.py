"""`simulate`: let an agent play, and write its games table."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.performance import nll, performance
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common import limits
from beliefprobe.study.common.text import percent
from beliefprobe.study.pages.outputs import Outputs
from beliefprobe.study.store.files import lines_path, table_path, write_table
from beliefprobe.study.store.fitted import Performance
from beliefprobe.study.tools import SimulateOptions
from beliefprobe.tasks import Game, History, load_agent, simulate, to_table
from beliefprobe.tasks.buttons.chats import chats
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.buttons.table import REQUIRED
from beliefprobe.tasks.catalogue import load_task
from beliefprobe.tasks.reading.sheets import read_table

_MARK = "simulation_seed"  # the column that tells a simulated table from real games


class Simulated(Result, Performance):
    agent: str
    games: int
    table: str | None
    nll: float


class Simulate(Command[SimulateOptions, Simulated]):
    """`agent` can also be an agent in memory. By default the table holds what a person's would:
    choices, and one answer a game."""

    def call(self, options: SimulateOptions) -> Simulated:
        game, agent, seed = options.game or Game(), options.agent, options.seed
        path = table_path(options.out, "a simulated table", _is_simulated) if options.out else None
        name, policy = (
            load_agent(agent, game) if isinstance(agent, str | Path) else ("agent", agent)
        )
        write_chats = _chat_writer(options, game, name)
        history = simulate(policy, game, games=options.games, seed=seed, forks=options.forks)
        if path:
            recorded = history if options.probabilities else history.without_probabilities()
            # A spreadsheet would run a file's name that starts like a formula.
            table = to_table(recorded, game, agent=name.lstrip("=+-@\t\r ") or "agent")
            write_table(path, table.dropna(axis=1, how="all").assign(**{_MARK: seed}))
        chatted: dict[str, Any] = {"transcripts": str(write_chats(history))} if write_chats else {}
        metrics = performance(history, game, np.random.default_rng(seed)).summary()
        written = str(path) if path else None
        return Simulated(
            agent=name, games=options.games, table=written, nll=nll(history), **metrics, **chatted
        )

    def sentences(self, result: Simulated) -> Iterator[str]:
        yield (
            f"{result.agent} named the biased button in {percent(result.success)} of "
            f"{result.games:,} games. Its NLL for its own choices is {result.nll:z.3f}."
        )


def _chat_writer(
    options: SimulateOptions, game: Game, agent: str
) -> Callable[[History], Path] | None:
    """All that can be refused is refused now, before any game is played."""
    if not options.transcripts:
        if options.prompt:
            raise InputError("--prompt is the wording of --transcripts FILE.jsonl.")
        return None
    script = Script(load_task("buttons", game, options.prompt).prompt, game)
    lines = options.games * (game.max_rounds if options.forks else 1)
    limits.check_count("The number of transcripts", lines, 1, limits.TRANSCRIPTS)
    outputs = Outputs("transcripts", [agent])
    path = outputs.claim(lines_path(options.transcripts))

    def write(history: History) -> Path:
        outputs.write({path: "".join(chats(history, script)).encode()})
        return path

    return write


def _is_simulated(table: Path) -> bool:
    return bool((read_table(table, REQUIRED)[_MARK].astype("string").fillna("") != "").all())
