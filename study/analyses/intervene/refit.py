"""Play new games with and without some edits, fit each, and store what changed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.fitting.cognitive import changes
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.study.analysis import Addition, Analysis, Pictures
from beliefprobe.study.common import limits
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.common.progress import progress
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.simulation import MAX_CELLS
from beliefprobe.tasks.protocol import LogTask

from . import RefitOptions
from .result import Intervention, Interventions
from .text import describe_intervention

if TYPE_CHECKING:
    from beliefprobe.experiments.places import Edits
    from beliefprobe.experiments.seat import Seat

Edit = TypeVar("Edit", bound=RefitOptions)


class Condition(NamedTuple):
    name: str  # the subject of a sentence, such as "blocking round 1 in layers 4–8"
    edits: "Edits"
    control: bool = False
    dose: float | None = None


class Conditions(NamedTuple):
    conditions: Sequence[Condition]
    facts: Mapping[str, Any] = {}  # further fields of the `Intervention`
    along: np.ndarray | None = None  # the belief along which the logits' shift is measured


class Refit(Analysis[Edit, Interventions]):
    """A command's JSON is the latest of the stored `results`."""

    place = 65

    def design(self, run: Run, options: Edit) -> Conditions:
        raise NotImplementedError

    def call(self, options: Edit) -> Any:
        return super().call(options).results[-1]

    def prepare(self, run: Run, options: Edit) -> Edit:
        cells = run.require_direct().settings.game.max_rounds * run.history.answer_probs.shape[2]
        most = min(limits.NEW_GAMES, MAX_CELLS // cells)
        if options.free and isinstance(run.task, LogTask):
            raise InputError(
                f"--free is for buttons: in {run.task.name}, the model makes no choice."
            )
        if not MIN_GAMES <= options.games <= most:
            raise InputError(
                f"A refit needs at least {MIN_GAMES} games, and takes at most {most:,}."
            )
        return options

    def inputs(self, run: Run, options: Edit) -> dict[str, Any]:
        """The floor decides which refits identify β."""
        layer = dict(options).get("layer")
        return {"command": options.command, "layer": layer, "floor": run.fitted.floor}

    def compute(self, run: Run, options: Edit) -> Addition[Interventions]:
        new = _refitted(run, self.design(run, options), options)

        def join(stored: Interventions | None) -> Interventions:
            kept = [x for x in stored.results if x.design != new.design] if stored else []
            return Interventions(beta=run.fit["beta"], results=[*kept, new])

        return join

    def lines(self, values: dict[str, Any]) -> Iterator[str]:
        return describe_intervention(Intervention.model_validate(values))

    def figures(self, result: Interventions, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)


def feeds_logits(run: Run, layers: Sequence[int], sites: Sequence[str]) -> bool:
    """After the last layer, a token's state reaches nothing but that token's own logits."""
    last = run.manifest.subject.layers - 1
    if list(layers) == [last] and list(sites) == ["outcome"]:
        raise InputError(f"Nothing reads layer {last} at the outcome token. Choose an earlier one.")
    return last in layers and list(sites) != ["outcome"]


def new_games(run: Run, count: int, seed: int) -> Any:
    """A deal that follows the run's own games, as those have chosen what is edited."""
    first = int(run.history.games.max()) + 1
    return run.task.deal(range(first, first + count), seed=seed)


def _refitted(run: Run, design: Conditions, options: RefitOptions) -> Intervention:
    from beliefprobe.experiments.interventions import reached

    seed, edits = run.seed(options.seed), [x.edits for x in design.conditions]
    seated = partial(seat, run, reload(run, options), batch_size=options.batch_size)
    dealt = new_games(run, options.games, seed)
    clean, noisy, *edited = _histories(seated, dealt, edits, free=options.free)
    refit = partial(belief_model(run.settings.as_task()).fit, seed=seed, floor=run.fitted.floor)
    before = refit(clean)
    # An edit may well give the memory a shape that no leak has, and β still shows the change.
    again = partial(refit, like=before)
    fits = run_all("Refitting", [partial(again, history) for history in edited])

    rows, touched = [], reached(seated(), clean, edits)
    for one, history, after, answers in zip(design.conditions, edited, fits, touched, strict=True):
        row: dict[str, Any] = {
            "fit": changes.parameters(after),
            "change": changes.changes(before, after),
            "distance": None if options.free else changes.logit_distance(clean, history, answers),
            "reached": int(answers.sum()),
        }
        if design.along is not None:
            row["shift"] = changes.logit_shift(clean, history, design.along, seed=seed)
        rows.append({"name": one.name, "control": one.control, "dose": one.dose} | row)
    result = {
        "name": design.conditions[0].name,
        "games": options.games,
        "free": options.free,
        "seed": seed,
        "answers": int(clean.asked.sum()),
        "noise": changes.logit_distance(clean, noisy, clean.asked),
        "before": changes.parameters(before),
        "conditions": rows,
        **design.facts,
    }
    if len(fits) == 2:
        result["over_control"] = changes.changes(fits[1], fits[0])
    return Intervention.model_validate(result)


def _histories(seated: Any, dealt: Any, conditions: list["Edits"], *, free: bool) -> list[Any]:
    """Without edits, under a nudge that shows the dtype's noise, and under each condition."""
    from beliefprobe.experiments.interventions import nudge, replay_under

    player: Seat = seated()
    for edits in conditions:
        player.check(edits)
    clean = played(player, dealt)
    replayed = [nudge(player.engine.network.dtype), *([] if free else conditions)]
    parts = []
    with progress("Intervening", len(dealt.games)) as advance:
        for part in replay_under(player, clean, replayed):
            parts.append(part)
            advance(len(part[0].games))
    freely = [played(seated(edits=edits), dealt) for edits in conditions if free]
    return [clean, *map(clean.join, zip(*parts, strict=True)), *freely]


def played(player: "Seat", dealt: Any) -> Any:
    histories = []
    with progress("Playing", len(dealt.games)) as advance:
        for finished in player.play(dealt):
            histories += [game.history for game in finished]
            advance(len(finished))
    return histories[0].join(sorted(histories, key=lambda history: history.games[0]))
