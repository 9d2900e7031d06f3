"""`order`: how much the order of a list moves an answer, and the answer without it."""

from collections.abc import Callable, Sequence
from math import factorial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.fitting import orders
from beliefprobe.study import defaults, order_results
from beliefprobe.study.choosing import one_of
from beliefprobe.study.jobs import Job, missing
from beliefprobe.study.models import card_of, name_of
from beliefprobe.study.records import Settings
from beliefprobe.tasks import Game, Prompt, simulate
from beliefprobe.tasks.lists import MAX_LISTS, Lists, load_lists
from beliefprobe.tasks.samplers import Random

if TYPE_CHECKING:
    from beliefprobe.experiments.orders import Question

METHODS = ("auto", "exact", "monte-carlo")
MIN_TOLERANCE = 0.001  # up to 250,000 orders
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
    from beliefprobe.experiments.orders import ask

    question, room = questions(job), job.engine.live_tokens()
    for number in range(len(lengths)):  # Each refuses what the model has no room for.
        question(number)
    longest_exact = {"exact": orders.MAX_EXACT, "auto": orders.AUTO_EXACT}.get(method, 0)
    with job.writing() as stored:
        for number in missing(stage := stored.stage("lists"), len(lengths), "Lists"):
            within = None if lengths[number] <= longest_exact else tolerance
            rng = np.random.default_rng([seed, number])
            stage.write(number, ask(question(number), tolerance=within, room=room, rng=rng))
        return job.finish(stored, order_results.analyse)


def _of_lists(source: Lists) -> tuple[dict[str, Any], Sequence[int], Questions]:
    lists = load_lists(source)

    def questions(job: Job) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import list_questions

        return list_questions(job.engine, lists, chat=job.dialogue.chat)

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
    wording = card.wording(prompt)
    fixed = Game.parse(rules.model_dump() | {"min_rounds": rounds, "max_rounds": rounds})
    history = simulate(Random(), fixed, games=games, seed=seed, forks=False)

    def questions(job: Job) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import game_questions
        from beliefprobe.experiments.play import Player

        player = Player(
            job.engine, fixed, wording, chat=job.dialogue.chat, forks=False, attention=False
        )
        return game_questions(player, history)

    played = {"game": fixed.model_dump(mode="json"), "prompt": wording.model_dump(mode="json")}
    return {"lists": None, "games": games} | played, [rounds] * games, questions
