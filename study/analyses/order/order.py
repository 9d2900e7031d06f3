"""`order`: how much the order of a list moves an answer, and the answer without it."""

from collections.abc import Callable, Mapping, Sequence
from math import factorial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.positions.orders import AUTO_EXACT, MAX_EXACT
from beliefprobe.study import defaults, order_results
from beliefprobe.study.choosing import one_of
from beliefprobe.study.jobs import Job, missing
from beliefprobe.study.models import card_of, name_of
from beliefprobe.study.records import Settings
from beliefprobe.tasks import Game, Prompt, simulate
from beliefprobe.tasks.anchoring.lists import MAX_LISTS, Lists, load_lists
from beliefprobe.tasks.buttons.samplers import Random

if TYPE_CHECKING:
    from beliefprobe.experiments.orders import Question
    from beliefprobe.hooks import Engine
    from beliefprobe.hooks.loading.rounding import Contrasts

LONGEST_EXACT = {"auto": AUTO_EXACT, "exact": MAX_EXACT, "monte-carlo": 0}  # items, by method
MIN_TOLERANCE = 0.001  # up to 250,000 orders


class Plan(NamedTuple):
    settings: dict[str, Any]  # as the manifest holds them
    lengths: Sequence[int]  # each list's items
    questions: Callable[["Engine", bool | None], Callable[[int], "Question"]]  # given `chat`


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
    plan, lengths, questions = plan_of(model, locals())
    settings = Settings(experiment="order", model=name_of(model), plan=plan)

    def trial(engine: "Engine") -> "Contrasts":
        from beliefprobe.experiments.trials import reordered_lists

        return reordered_lists(questions(engine, chat), len(lengths))

    job = Job(model, out, settings, trial, chat=chat, **loading)
    from beliefprobe.experiments.orders import ask

    question, room = questions(job.engine, chat), job.engine.live_tokens()
    for number in range(len(lengths)):  # Each refuses what the model has no room for.
        question(number)
    with job.writing() as stored:
        for number in missing(stage := stored.stage("lists"), len(lengths), "Lists"):
            within = None if lengths[number] <= LONGEST_EXACT[method] else tolerance
            rng = np.random.default_rng([seed, number])
            stage.write(number, ask(question(number), tolerance=within, room=room, rng=rng))
        return job.finish(stored, order_results.analyse)


def plan_of(model: Any, options: Mapping[str, Any]) -> Plan:
    """From options of `order`, with its defaults for the rest. All of them are checked."""
    given = {**(order.__kwdefaults__ or {}), **options}
    method = one_of("method", given["method"], list(LONGEST_EXACT))
    if not MIN_TOLERANCE <= given["tolerance"] <= 0.25:
        raise InputError(f"tolerance must lie between {MIN_TOLERANCE} and 0.25.")
    if given["seed"] < 0:
        raise InputError("seed must not be negative.")
    of_games = {name: given[name] for name in ("games", "rounds", "game", "prompt")}
    if given["lists"] is None:
        plan = _of_games(model, **of_games, seed=given["seed"])
    elif any(x is not None for x in of_games.values()):
        raise InputError("--games, --rounds, --setting and --prompt are for games, not --lists.")
    else:
        plan = _of_lists(given["lists"])
    if method == "exact" and (longest := max(plan.lengths)) > MAX_EXACT:
        raise InputError(
            f"Exact averaging takes up to {MAX_EXACT} items; {longest} have "
            f"{factorial(longest):,.9g} orders. Use --method monte-carlo, with a --tolerance."
        )
    plan.settings.update({name: given[name] for name in ("method", "tolerance", "seed")})
    return plan


def _of_lists(source: Lists) -> Plan:
    lists = load_lists(source)

    def questions(engine: "Engine", chat: bool | None) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import list_questions

        return list_questions(engine, lists, chat=chat)

    settings = {"lists": [x.model_dump(mode="json") for x in lists], "games": None}
    return Plan(settings, [len(x.items) for x in lists], questions)


def _of_games(
    model: Any,
    games: int | None,
    rounds: int | None,
    game: Game | None,
    prompt: str | Path | Prompt | None,
    seed: int,
) -> Plan:
    """Random presses, so that the evidence is the same for every model."""
    games = defaults.ORDER_GAMES if games is None else games
    rounds = defaults.ORDER_ROUNDS if rounds is None else rounds
    card = card_of(model)
    rules = game or card.game or Game()
    if not (1 <= games <= MAX_LISTS and 2 <= rounds <= rules.max_rounds):
        raise InputError(f"Give 1 to {MAX_LISTS:,} games, of 2 to {rules.max_rounds} rounds.")
    wording = card.wording(prompt)
    fixed = Game.parse(rules.model_dump() | {"min_rounds": rounds, "max_rounds": rounds})

    def questions(engine: "Engine", chat: bool | None) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import game_questions
        from beliefprobe.experiments.play import Player

        player = Player(engine, fixed, wording, chat=chat, forks=False, attention=False)
        return game_questions(
            player, simulate(Random(), fixed, games=games, seed=seed, forks=False)
        )

    played = {"game": fixed.model_dump(mode="json"), "prompt": wording.model_dump(mode="json")}
    return Plan({"lists": None, "games": games} | played, [rounds] * games, questions)
