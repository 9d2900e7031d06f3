"""`optimal`, `simulate`, `agents` and `ppo`: the agents that others are measured against."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe import tasks
from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.performance import nll, performance
from beliefprobe.stats import Estimate, flatten
from beliefprobe.study import defaults, limits
from beliefprobe.study.progress import progress
from beliefprobe.study.storage import table_path, write_file, write_table
from beliefprobe.tasks import Game
from beliefprobe.tasks.buttons.agents import SAMPLERS
from beliefprobe.tasks.buttons.cognition import Seen, posterior
from beliefprobe.tasks.buttons.optimal import Optimal
from beliefprobe.tasks.buttons.simulation import Policy, most_games
from beliefprobe.tasks.buttons.table import REQUIRED
from beliefprobe.tasks.reading.sheets import read_table

_MARK = "simulation_seed"  # the column that tells a simulated table from real games
_TEST_GAMES = 100_000


def optimal(*, game: Game | None = None, seed: int = 0) -> dict[str, Any]:
    """The exact success of the best, the greedy and the random sampler. Nothing is drawn."""
    game = game or Game()
    best = Optimal(game)
    curves = {
        "success": best.by_rounds(),
        "greedy_success": best.greedy_by_rounds(),
        "random_success": best.random_by_rounds(),
    }
    return {
        **{name: float(curve @ game.lengths) for name, curve in curves.items()},
        "states": best.states,
        "success_by_rounds": [
            {"rounds": n, **{name: float(curve[n - 1]) for name, curve in curves.items()}}
            for n in range(game.min_rounds, game.max_rounds + 1)
        ],
    }


def agents(*, seed: int = 0) -> dict[str, Any]:
    """The names that `simulate` knows, and the published agents' parameters and NLL."""
    published = {
        name: {**asdict(agent), "train_nll": train, "test_nll": test}
        for name, (agent, train, test) in tasks.published_agents().items()
    }
    return {"samplers": list(SAMPLERS), "published": published}


def simulate(
    agent: str | Path | Policy,
    out: str | Path | None = None,
    *,
    games: int = defaults.PAPER_GAMES,
    forks: bool = False,
    probabilities: bool = False,
    game: Game | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Let an agent play, and write its games table to `out`, as CSV or Parquet.

    `agent` is a name, a JSON file of parameters, a policy from `ppo`, or an agent in memory. By
    default the table holds what a person's would: choices, and one answer a game.
    """
    game = game or Game()
    path = table_path(out, "a simulated table", _is_simulated) if out else None
    name, policy = (
        tasks.load_agent(agent, game) if isinstance(agent, str | Path) else ("agent", agent)
    )
    history = tasks.simulate(policy, game, games=games, seed=seed, forks=forks)
    if path:
        recorded = history if probabilities else history.without_probabilities()
        # A spreadsheet would run a file's name that starts like a formula.
        table = tasks.to_table(recorded, game, agent=name.lstrip("=+-@\t\r ") or "agent")
        table = table.dropna(axis=1, how="all").assign(**{_MARK: seed})
        write_table(path, table)
    return {
        "agent": name,
        "games": games,
        "table": path and str(path),
        "nll": nll(history),
        **performance(history, game, np.random.default_rng(seed)).summary(),
    }


def _is_simulated(table: Path) -> bool:
    return bool((read_table(table, REQUIRED)[_MARK].astype("string").fillna("") != "").all())


def ppo(
    out: str | Path, *, steps: int = defaults.PPO_STEPS, game: Game | None = None, seed: int = 0
) -> dict[str, Any]:
    """Train the paper's PPO sampler, save it for `simulate`, and measure it against the optimum."""
    path, game = Path(out), game or Game()
    if path.suffix.lower() != ".safetensors":
        raise InputError(f"Give the policy a name that ends in .safetensors, not {path}.")
    if path.exists():
        raise FileExistsError(f"{path} exists. Choose another name, or delete it.")
    limits.check_count("steps", steps, 1, limits.PPO_STEPS)
    best = Optimal(game)
    try:
        from beliefprobe.experiments.reinforcement import STEPS_PER_UPDATE, actor, train
    except ModuleNotFoundError as error:
        raise InputError(
            f"PPO needs {error.name}. Install the extra: pip install '.[ppo]'."
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    steps = math.ceil(steps / STEPS_PER_UPDATE) * STEPS_PER_UPDATE
    with progress("Training", steps) as advance:
        learned = actor(train(game, steps=steps, seed=seed, advance=advance))
    write_file(path, learned.to_bytes())
    return {"policy": str(path), "steps": steps, **against_optimum(learned, best, seed=seed)}


def against_optimum(sampler: Policy, best: Optimal, *, seed: int) -> dict[str, Any]:
    """Both play the same games. A MAP answer is right with its posterior probability."""
    game = best.game
    games = min(_TEST_GAMES, most_games(game))
    own, other = (
        tasks.simulate(x, game, games=games, seed=seed, forks=False) for x in (sampler, best)
    )
    credit, best_credit = (posterior(Seen.of(x, game).dh)[x.last].max(1) for x in (own, other))
    gap = best_credit - credit
    loss, reach = float(gap.mean()), 1.96 * float(gap.std()) / math.sqrt(games)
    shortfall = Estimate(loss, loss - reach, loss + reach)
    success = Estimate(*(best.success - x for x in (loss, shortfall.high, shortfall.low)))
    return {
        **flatten({"success": success, "sampling_loss": shortfall}),
        "optimal_success": best.success,
        "invalid": float((own.played & (own.outcomes < 0)).sum() / own.played.sum()),
        "test_games": games,
    }
