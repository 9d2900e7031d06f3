"""`order`: how much the order of a list moves an answer, and the answer without it."""

from collections.abc import Callable, Sequence
from math import factorial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.fitting import orders
from beliefprobe.fitting.items import over_items
from beliefprobe.study import defaults
from beliefprobe.study.choosing import one_of
from beliefprobe.study.jobs import Job
from beliefprobe.study.models import card_of, name_of
from beliefprobe.study.page import report
from beliefprobe.study.progress import counted, progress
from beliefprobe.study.records import Experiment, Settings, Stage
from beliefprobe.study.storage import locked
from beliefprobe.study.tables import Tables, joined, keyed, records
from beliefprobe.tasks import Game, Prompt, simulate
from beliefprobe.tasks.lists import MAX_LISTS, Lists, load_lists
from beliefprobe.tasks.samplers import Random

if TYPE_CHECKING:
    from beliefprobe.experiments.orders import Question

METHODS = ("auto", "exact", "monte-carlo")
MIN_TOLERANCE = 0.001  # up to 250,000 orders
_MEASURES = dict.fromkeys(["reversal", "bias", "spread", "changed", "mass"], (0, 1))
_MEASURES["early_minus_late"] = (-1, 1)
Questions = Callable[[Job], Callable[[int], "Question"]]


def order(
    model: str | Path | Any,
    out: str | Path | None = None,
    *,
    lists: Lists | None = None,
    games: int | None = None,
    rounds: int | None = None,
    method: str = "auto",
    tolerance: float = defaults.TOLERANCE,
    game: Game | None = None,
    prompt: str | Path | Prompt | None = None,
    chat: bool | None = None,
    seed: int = 0,
    **loading: Any,
) -> dict[str, Any]:
    """Ask about `lists`, or else about the evidence of `games`, in many orders. Writes the report.

    The same call again resumes. `tolerance` is the standard error that Monte Carlo averaging
    leaves in a probability. It takes `tokenizer`, `device`, `dtype` and `trust_remote_code` as
    `play` does.
    """
    one_of("method", method, METHODS)
    if not MIN_TOLERANCE <= tolerance <= 0.25:
        raise ValueError(f"tolerance must lie between {MIN_TOLERANCE} and 0.25.")
    if seed < 0:
        raise ValueError("seed must not be negative.")
    if lists is None:
        plan, lengths, questions = _of_games(model, games, rounds, game, prompt, seed)
    elif any(x is not None for x in (games, rounds, game, prompt)):
        raise ValueError("--games, --rounds, --setting and --prompt are for games, not --lists.")
    else:
        plan, lengths, questions = _of_lists(lists)
    if method == "exact" and (longest := max(lengths)) > orders.MAX_EXACT:
        raise ValueError(
            f"Exact averaging takes up to {orders.MAX_EXACT} items; {longest} have "
            f"{factorial(longest):,.9g} orders. Use --method monte-carlo, with a --tolerance."
        )
    plan |= {"method": method, "tolerance": tolerance, "seed": seed}
    settings = Settings(experiment="order", model=name_of(model), plan=plan)
    job = Job(model, out, settings, chat=chat, **loading)
    if todo := job.missing("lists", len(lengths)):
        from beliefprobe.experiments.orders import ask

        question = questions(job)
        for number in todo:  # Each refuses what the model has no room for.
            question(number)
        stage, room = job.begin().stage("lists"), job.engine.live_tokens()
        with locked(job.folder), progress("Lists", len(todo)) as advance:
            for number in counted(todo, advance):
                exact = method == "exact" or (
                    method == "auto" and lengths[number] <= orders.AUTO_EXACT
                )
                rng, within = np.random.default_rng([seed, number]), None if exact else tolerance
                stage.write(number, ask(question(number), tolerance=within, room=room, rng=rng))

    cost, stored = job.cost(), Experiment.open(job.folder)
    summary, tables = _analyse(stored, seed)
    stored.store(summary, tables)
    return summary | cost | report(stored)


def _of_lists(source: Lists) -> tuple[dict[str, Any], Sequence[int], Questions]:
    lists = load_lists(source)

    def questions(job: Job) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import list_questions

        return list_questions(job.engine, lists, chat=job.chat)

    plan = {"lists": [x.model_dump(mode="json") for x in lists], "games": None}
    return plan, [len(x.items) for x in lists], questions


def _of_games(
    model: Any,
    games: int | None,
    rounds: int | None,
    game: Game | None,
    prompt: str | Path | Prompt | None,
    seed: int,
) -> tuple[dict[str, Any], Sequence[int], Questions]:
    """Random presses, so that the evidence is the same for every model."""
    games = defaults.ORDER_GAMES if games is None else games
    rounds = defaults.ORDER_ROUNDS if rounds is None else rounds
    card = card_of(model)
    rules = game or card.game or Game()
    if not (1 <= games <= MAX_LISTS and 2 <= rounds <= rules.max_rounds):
        raise ValueError(f"Give 1 to {MAX_LISTS:,} games, of 2 to {rules.max_rounds} rounds.")
    wording = prompt if isinstance(prompt, Prompt) else Prompt.load(prompt or card.prompt)
    fixed = Game.parse(rules.model_dump() | {"min_rounds": rounds, "max_rounds": rounds})
    history = simulate(Random(), fixed, games=games, seed=seed, forks=False)

    def questions(job: Job) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import game_questions
        from beliefprobe.experiments.play import Player

        player = Player(job.engine, fixed, wording, chat=job.chat, forks=False, attention=False)
        return game_questions(player, history)

    played = {"game": fixed.model_dump(mode="json"), "prompt": wording.model_dump(mode="json")}
    return {"lists": None, "games": games} | played, [rounds] * games, questions


def _analyse(stored: Experiment, seed: int) -> tuple[dict[str, Any], Tables]:
    stage = stored.stage("lists")
    tables = joined("list", {number: _of_one(stage, number, seed) for number in stage.done})
    each = tables["lists"].rename(columns={"list": "item"})
    measures = each.melt("item", list(_MEASURES), var_name="measure")
    tables["effects"] = over_items(measures, ["measure"], seed=seed, bounds=_MEASURES)
    errors = tables["list_convergence"].melt(["list", "k"], var_name="measure")
    for name, table, by in (
        ("convergence", errors, ["measure", "k"]),
        ("positions", tables["list_positions"], ["length", "position"]),
    ):
        tables[name] = over_items(table.rename(columns={"list": "item"}), by, seed=seed)
    summary = {
        "run": str(stored.path),
        "model": stored.settings.model,
        "games": stored.settings.plan["games"],
        "effects": keyed(tables["effects"], "measure"),
        "positions": records(tables["positions"]),
        "lists": records(tables["lists"]),
        "answers": records(tables["answers"]),
        "tolerance": stored.settings.plan["tolerance"],
        "seed": seed,
    }
    return summary, tables


def _of_one(stage: Stage, number: int, seed: int) -> Tables:
    asked, items = stage.read(number, "orders"), stage.read(number, "items")
    given, reverse, *rest = asked.probabilities
    answers, places, support = np.stack(rest), np.stack(asked.order[2:]), np.stack(items.support)
    exact = bool(asked.kind.iloc[-1] == "every")
    error = (not exact) / np.sqrt(len(answers))  # of a mean, for each unit of SD
    row = {"length": len(items), "exact": exact, "orders": len(answers), "mass": asked.mass.mean()}
    weights, contrast = np.zeros(0), np.full(1, np.nan)
    if support.any():
        gains = orders.position_gains(places, answers, support)
        weights, contrast = gains.mean(0), gains[:, 0] - gains[:, -1]
    row |= {"early_minus_late": contrast.mean(), "early_minus_late_error": contrast.std() * error}
    probabilities = {
        "given": given,
        "reverse": reverse,
        "debiased": answers.mean(0),
        "error": answers.std(0) * error,
    }
    return {
        "lists": pd.DataFrame([row | orders.effects(given, reverse, answers)]),
        "answers": stage.read(number, "choices").assign(**probabilities),
        "list_positions": pd.DataFrame(
            {"length": len(items), "position": np.arange(len(weights)) + 1, "value": weights}
        ),
        "list_convergence": orders.convergence(answers, np.random.default_rng([seed, number, 1])),
    }
