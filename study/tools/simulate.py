"""`simulate`: let an agent play, and write its games table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beliefprobe.fitting.cognitive.performance import nll, performance
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common.text import percent
from beliefprobe.study.store.files import table_path, write_table
from beliefprobe.study.store.fitted import Performance
from beliefprobe.study.tools import SimulateOptions
from beliefprobe.tasks import Game, load_agent, simulate, to_table
from beliefprobe.tasks.buttons.table import REQUIRED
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
        history = simulate(policy, game, games=options.games, seed=seed, forks=options.forks)
        if path:
            recorded = history if options.probabilities else history.without_probabilities()
            # A spreadsheet would run a file's name that starts like a formula.
            table = to_table(recorded, game, agent=name.lstrip("=+-@\t\r ") or "agent")
            write_table(path, table.dropna(axis=1, how="all").assign(**{_MARK: seed}))
        metrics = performance(history, game, np.random.default_rng(seed)).summary()
        written = str(path) if path else None
        return Simulated(
            agent=name, games=options.games, table=written, nll=nll(history), **metrics
        )

    def sentences(self, result: Simulated) -> Iterator[str]:
        yield (
            f"{result.agent} named the biased button in {percent(result.success)} of "
            f"{result.games:,} games. Its NLL for its own choices is {result.nll:z.3f}."
        )


def _is_simulated(table: Path) -> bool:
    return bool((read_table(table, REQUIRED)[_MARK].astype("string").fillna("") != "").all())
