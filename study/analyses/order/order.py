"""`order`: ask about each list in many orders."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import factorial
from typing import TYPE_CHECKING, Any, NamedTuple

from beliefprobe.errors import InputError
from beliefprobe.fitting.positions.orders import AUTO_EXACT, MAX_EXACT
from beliefprobe.stats import Estimate, stream
from beliefprobe.study.analysis import Pictures, Reported
from beliefprobe.study.common.choosing import one_of
from beliefprobe.study.record.experiment import Session, missing
from beliefprobe.study.store.experiment import Experiment
from beliefprobe.study.store.models import card_of
from beliefprobe.tasks import Game, simulate
from beliefprobe.tasks.anchoring.lists import MAX_LISTS, Lists, load_lists
from beliefprobe.tasks.buttons.samplers import Random

from . import GAMES, ROUNDS, OrderOptions
from .result import Ordered
from .summary import analyse
from .text import describe_answers, describe_order

if TYPE_CHECKING:
    from beliefprobe.experiments.orders import Question
    from beliefprobe.hooks import Engine
    from beliefprobe.hooks.loading.rounding import Contrasts

LONGEST_EXACT = {"auto": AUTO_EXACT, "exact": MAX_EXACT, "monte-carlo": 0}  # items, by method
MIN_TOLERANCE = 0.001  # up to 250,000 orders


class Asked(NamedTuple):
    settings: dict[str, Any]  # as the manifest holds them
    lengths: Sequence[int]  # each list's items
    questions: Callable[["Engine", bool | None], Callable[[int], "Question"]]  # given `chat`


class Order(Reported[OrderOptions, Ordered]):
    """It asks about `lists`, or else about the evidence of `games`. The same call again resumes."""

    def call(self, options: OrderOptions) -> Ordered:
        settings, lengths, questions = lists_of(options)

        def trial(engine: "Engine") -> "Contrasts":
            from beliefprobe.experiments.trials import reordered_lists

            return reordered_lists(questions(engine, options.chat), len(lengths))

        session = Session(options, "order", settings, trial)
        from beliefprobe.experiments.orders import ask

        question, room = questions(session.engine, options.chat), session.engine.live_tokens()
        for i in range(len(lengths)):  # Each refuses what the model has no room for.
            question(i)
        with session.writing() as stored:
            for i in missing(parts := stored.stage("lists"), len(lengths), "Lists"):
                within = None if lengths[i] <= LONGEST_EXACT[options.method] else options.tolerance
                rng = stream(options.seed, "orders", i)
                parts.write(i, ask(question(i), tolerance=within, room=room, rng=rng))
            return session.finish(stored, analyse)

    def sentences(self, result: Ordered) -> list[str]:
        answers = [] if result.games else describe_answers(result)
        return [*describe_order(result), *answers, *result.precision()]

    def figures(self, result: Ordered, folder: Experiment) -> Pictures:
        from .figures import pictures

        return pictures(result.tables)

    def measures(self, result: Ordered, folder: Experiment) -> dict[str, Estimate | None]:
        return {name: x.value for name, x in result.effects.items()}


def lists_of(options: OrderOptions) -> Asked:
    """All the options are checked."""
    method = one_of("method", options.method, list(LONGEST_EXACT))
    if not MIN_TOLERANCE <= options.tolerance <= 0.25:
        raise InputError(f"tolerance must lie between {MIN_TOLERANCE} and 0.25.")
    if options.lists is None:
        asked = _of_games(options)
    elif any(x is not None for x in (options.games, options.rounds, options.game, options.prompt)):
        raise InputError("--games, --rounds, --setting and --prompt are for games, not --lists.")
    else:
        asked = _of_lists(options.lists)
    if method == "exact" and (longest := max(asked.lengths)) > MAX_EXACT:
        raise InputError(
            f"Exact averaging takes up to {MAX_EXACT} items; {longest} have "
            f"{factorial(longest):,.9g} orders. Use --method monte-carlo, with a --tolerance."
        )
    asked.settings.update(method=method, tolerance=options.tolerance, seed=options.seed)
    return asked


def _of_lists(source: Lists) -> Asked:
    lists = load_lists(source)

    def questions(engine: "Engine", chat: bool | None) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import list_questions

        return list_questions(engine, lists, chat=chat)

    settings = {"lists": [x.model_dump(mode="json") for x in lists], "games": None}
    return Asked(settings, [len(x.items) for x in lists], questions)


def _of_games(options: OrderOptions) -> Asked:
    """Random presses, so that the evidence is the same for every model."""
    games = GAMES if options.games is None else options.games
    rounds = ROUNDS if options.rounds is None else options.rounds
    task = card_of(options.model).task_for("buttons", options.game, options.prompt)
    rules, wording = task.game, task.prompt
    if rules.hazard:
        raise InputError("`order` needs hazard=0: a bias that moves makes the order matter.")
    if not (1 <= games <= MAX_LISTS and 2 <= rounds <= rules.max_rounds):
        raise InputError(f"Give 1 to {MAX_LISTS:,} games, of 2 to {rules.max_rounds} rounds.")
    fixed = Game.parse(rules.model_dump() | {"min_rounds": rounds, "max_rounds": rounds})

    def questions(engine: "Engine", chat: bool | None) -> Callable[[int], "Question"]:
        from beliefprobe.experiments.orders import game_questions
        from beliefprobe.experiments.play import Player

        player = Player(engine, replace(task, game=fixed), chat=chat, forks=False, attention=False)
        return game_questions(
            player, simulate(Random(), fixed, games=games, seed=options.seed, forks=False)
        )

    played = {
        "game": fixed.model_dump(mode="json", exclude={"hazard"}),
        "prompt": wording.model_dump(mode="json"),
    }
    return Asked({"lists": None, "games": games} | played, [rounds] * games, questions)
