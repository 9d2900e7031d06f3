"""Play new games with and without some edits, fit each, and store what changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting import fit_agent
from beliefprobe.fitting.cognitive import changes
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.stats import flatten
from beliefprobe.study import defaults, limits
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.folder import Run
from beliefprobe.study.progress import progress
from beliefprobe.study.results import updating
from beliefprobe.study.seating import reload, seat
from beliefprobe.study.tables import Analysis
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import History
from beliefprobe.tasks.buttons.game import Deal, deal
from beliefprobe.tasks.buttons.simulation import most_games

if TYPE_CHECKING:
    from beliefprobe.experiments.places import Edits
    from beliefprobe.experiments.play import Player


@dataclass(frozen=True)
class Condition:
    name: str  # the subject of a sentence, such as "blocking round 1 in layers 4–8"
    edits: "Edits"
    control: bool = False
    dose: float | None = None


def play_and_refit(
    run: Run,
    conditions: Sequence[Condition],
    *,
    along: np.ndarray | None = None,
    more: dict[str, Any] | None = None,
    games: int = defaults.NEW_GAMES,
    free: bool = False,
    batch_size: int | None = None,
    seed: int | None = None,
    **loading: Any,
) -> dict[str, Any]:
    most = min(limits.NEW_GAMES, most_games(run.settings.game))
    if not MIN_GAMES <= games <= most:
        raise InputError(f"A refit needs at least {MIN_GAMES} games, and takes at most {most:,}.")
    fit_if_absent(run)
    from beliefprobe.experiments.interventions import reached

    seed, game, engine = run.seed(seed), run.settings.game, reload(run, **loading)
    # New games, as the run's own chose the layer and the directions.
    first = int(run.history.games.max()) + 1
    dealt = deal(game, range(first, first + games), seed=seed)
    seated = partial(seat, run, engine, batch_size=batch_size)
    clean, noisy, *edited = _histories(seated, dealt, [x.edits for x in conditions], free=free)
    refit = partial(fit_agent, game=game, seed=seed, floor=run.fit["floor"])
    before = refit(clean)
    # An edit may well give the memory a shape that no leak has, and β still shows the change.
    again = partial(refit, allow_misfit=before.identified)
    fits = run_all("Refitting", [partial(again, history) for history in edited])

    rows = []
    touched = reached(seated(), clean, [condition.edits for condition in conditions])
    for condition, history, after, answers in zip(conditions, edited, fits, touched, strict=True):
        row = {key: value for key, value in vars(condition).items() if key != "edits"}
        row |= {"fit": changes.parameters(after), "change": changes.changes(before, after)}
        row |= {"distance": None if free else changes.logit_distance(clean, history, answers)}
        row |= {"reached": int(answers.sum())}
        if along is not None:
            row |= flatten({"shift": changes.logit_shift(clean, history, along, seed=seed)})
        rows.append(row)
    result = {"name": conditions[0].name, "games": games, "free": free, "seed": seed}
    result |= {"answers": int(clean.asked.sum())}
    result |= {
        "noise": changes.logit_distance(clean, noisy, clean.asked),
        "before": changes.parameters(before),
    }
    result |= {"conditions": rows, **(more or {})}
    if len(fits) == 2:
        result["over_control"] = changes.changes(fits[1], fits[0])

    with updating(run.path):
        stored = run.analysis("interventions")
        kept = [x for x in stored.summary["results"] if _key(x) != _key(result)] if stored else []
        run.store(
            "interventions", Analysis({"beta": run.fit["beta"], "results": [*kept, result]}, {})
        )
    return result


def _key(result: dict[str, Any]) -> list[Any]:
    """Only the same experiment again replaces a stored one."""
    conditions = [(row["name"], row["dose"]) for row in result["conditions"]]
    return [conditions, result["games"], result["free"], result["seed"]]


def _histories(seated: Any, dealt: Deal, conditions: list["Edits"], *, free: bool) -> list[History]:
    """Without edits, under a nudge that shows the dtype's noise, and under each condition."""
    from beliefprobe.experiments.interventions import nudge, replay_under

    player: Player = seated()
    for edits in conditions:
        player.check(edits)
    clean = _play(player, dealt)
    replayed = [nudge(player.engine.network.dtype), *([] if free else conditions)]
    parts = []
    with progress("Intervening", len(dealt.games)) as advance:
        for part in replay_under(player, clean, replayed):
            parts.append(part)
            advance(len(part[0].games))
    played = [_play(seated(edits=edits), dealt) for edits in conditions if free]
    return [clean, *map(History.join, zip(*parts, strict=True)), *played]


def _play(player: "Player", dealt: Deal) -> History:
    histories = []
    with progress("Playing", len(dealt.games)) as advance:
        for finished in player.play(dealt):
            histories += [played.history for played in finished]
            advance(len(finished))
    return History.join(sorted(histories, key=lambda history: history.games[0]))
