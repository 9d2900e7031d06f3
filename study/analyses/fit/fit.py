"""`fit` and `recover`: how agents play, and how far a fit can be trusted."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting import describe
from beliefprobe.fitting.cognitive import recovery
from beliefprobe.fitting.cognitive.fit import MIN_GAMES, unfittable
from beliefprobe.fitting.cognitive.gate import FLOOR
from beliefprobe.fitting.cognitive.performance import performance
from beliefprobe.study import defaults, limits
from beliefprobe.study.folder import Run
from beliefprobe.study.outputs import Outputs, outputs_of_sources
from beliefprobe.study.sources import Source, Subject, listed, subjects_of
from beliefprobe.study.tables import Analysis
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import Agent, Game, load_agent, published_agents
from beliefprobe.tasks.buttons.simulation import most_games


def fit(
    source: Source | Sequence[Source],
    *more: Source,
    game: Game | None = None,
    floor: float = FLOOR,
    example: object = None,
    report: str | Path | None = None,
    seed: int | None = None,
) -> dict[str, Any]:
    """Fit the cognitive model and its rivals to each agent of some runs, tables or logs.

    `game` gives the settings of tables and logs, though a log states its own number of buttons. A
    run knows its settings, and stores its fit. `floor` is the held-out gain, in nats per answer,
    that the evidence must exceed for β to count as identified.
    `example` names the game to show round by round, and `report` a page to write.
    """
    outputs = outputs_of_sources("fit", sources := listed(source, *more))
    page = outputs.page(report) if report else None
    subjects, not_fitted = _fittable(subjects_of(sources, game, seed))
    for name, history, *_ in subjects:
        if example is not None and str(example) not in history.games.astype(str):
            raise InputError(f"{name} has no game '{example}'. Its first is '{history.games[0]}'.")
    job = partial(describe, floor=floor, example=example)
    fits = run_all("Fitting", [partial(job, x.history, x.game, seed=x.seed) for x in subjects])
    agents = dict(zip((x.name for x in subjects), _as_stored(fits), strict=True))

    for subject in subjects:
        if run := subject.run:
            agents[subject.name]["replayed"] = run.settings.replay is not None
            summary = {"agents": {run.settings.model: agents[subject.name]}, "seed": subject.seed}
            run.store("fit", Analysis(summary, {}))
    seeds = {subject.seed for subject in subjects}
    result = {"agents": agents, "seed": seeds.pop() if len(seeds) == 1 else None}
    if not_fitted:
        result["not_fitted"] = not_fitted
    if page:
        from beliefprobe.study.agent_pages import write_fits

        result |= write_fits(page, outputs, result, {x.name: x.game for x in subjects})
    return result


def fit_if_absent(run: Run) -> None:
    """The analyses take their targets from the stored fit, so one that never tested its β against
    the rivals is done again."""
    if (stored := run.analysis("fit")) is None:
        fit(run)
    elif "shortfall" not in (old := next(iter(stored.summary["agents"].values()))):
        fit(run, floor=old["floor"], seed=stored.summary["seed"])


def _fittable(subjects: list[Subject]) -> tuple[list[Subject], dict[str, Any]]:
    """One agent that hardly ever answers does not stop the rest, and still gets its metrics."""
    reasons = {x.name: reason for x in subjects if (reason := unfittable(x.history, x.name))}
    if len(reasons) == len(subjects):
        raise InputError(next(iter(reasons.values())))
    left_out = {}
    for name, history, game, seed, _ in subjects:
        if name in reasons:
            metrics = performance(history, game, np.random.default_rng(seed)).summary()
            left_out[name] = {"reason": reasons[name], **metrics}
    return [x for x in subjects if x.name not in reasons], left_out


def recover(
    agents: Sequence[str | Path] | None = None,
    *,
    games: int = defaults.PAPER_GAMES,
    repeats: int = defaults.REPEATS,
    forks: bool = False,
    models: bool = True,
    game: Game | None = None,
    report: str | Path | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Simulate experiments of `games` games, and fit their choices, `repeats` times each.

    Parameters are recovered for `agents`, by default the 41 published ones. With `models`, each
    rival is also planted, to see which one the comparison prefers.
    """
    game = game or Game()
    limits.check_count("games", games, MIN_GAMES, min(limits.NEW_GAMES, most_games(game)))
    limits.check_count("repeats", repeats, 1, limits.REPEATS)
    names = [agents] if isinstance(agents, str | Path) else agents or list(published_agents())
    outputs = Outputs("recover", list(map(str, names)))
    page = outputs.page(report) if report else None
    planted = [_cognitive_agent(name, game) for name in names] * repeats
    rivals = list(recovery.PLANTED) * repeats if models else []
    seeds = iter(np.random.SeedSequence(seed).generate_state(len(planted) + len(rivals)).tolist())

    def trials(label: str, trial: Any, subjects: Sequence[Any]) -> list[Any]:
        jobs = [
            partial(trial, x, game, games=games, forks=forks, seed=next(seeds)) for x in subjects
        ]
        return run_all(label, jobs) if jobs else []

    fits = trials("Parameters", recovery.parameter_trial, [agent for _, agent in planted])
    preferred = trials("Models", recovery.model_trial, rivals)
    result = _as_stored(
        {
            "games": games,
            "repeats": repeats,
            "forks": forks,
            "identified": sum(fit["identified"] for fit in fits),
            "parameters": recovery.coverage(fits),
            "models": recovery.confusion(rivals, preferred),
            "trials": [{"agent": name, **x} for (name, _), x in zip(planted, fits, strict=True)],
        }
    )
    if page:
        from beliefprobe.study.agent_pages import write_recovery

        result |= write_recovery(page, outputs, result)
    return result


def _cognitive_agent(source: str | Path, game: Game) -> tuple[str, Agent]:
    name, agent = load_agent(source, game)
    if not isinstance(agent, Agent):
        raise InputError(f"{name} has no parameters to recover. Give a published or a JSON agent.")
    return name, agent


def _as_stored(values: Any) -> Any:
    """Tuples become lists."""
    return json.loads(json.dumps(values))
