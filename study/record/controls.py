"""`controls`: put a run's games to other networks, and games that never happened to its model."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common.choosing import several_of
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.options import Reloading
from beliefprobe.study.record import ControlsOptions
from beliefprobe.study.record.loading import Held, reload, seat
from beliefprobe.study.record.mending import damaged_controls, mend_controls
from beliefprobe.study.record.play import check_disk, record
from beliefprobe.study.store.earlier import outdate
from beliefprobe.study.store.files import locked, write_file
from beliefprobe.study.store.run import NETWORKS, Run
from beliefprobe.study.store.shards import write_flips, write_shard
from beliefprobe.tasks.buttons.targets import CHOOSING
from beliefprobe.tasks.episodes import flip_places

if TYPE_CHECKING:
    from beliefprobe.experiments.seat import Recording, Seat
    from beliefprobe.hooks import Engine

CONTROLS = ("flips", "twins", *NETWORKS, "attention")
ATTENDED_GAMES = 50  # Attention varies little from game to game.
_WEIGHTS = "weights_hash"


class AnotherTwinError(InputError):
    """The network of a stored control cannot be made again here."""


class Recorded(Result):
    run: str
    controls: list[str]
    tokens: int
    seconds: float


class Controls(Command[ControlsOptions, Recorded]):
    """The same call again resumes. Whatever is drawn is drawn with the run's seed. A run with
    reasoning has only the untrained control, which reads the model's own traces."""

    def call(self, options: ControlsOptions) -> Recorded:
        return _record(_mended(Run.open(options.run)).require_complete(), options)

    def sentences(self, result: Recorded) -> Iterator[str]:
        yield (
            f"{result.run} holds its controls: {', '.join(result.controls)}. Computed "
            f"{result.tokens:,} tokens now, in {result.seconds:.1f} s."
        )


def controls_of(run: Run) -> list[str]:
    """A task without instructions has no irrelevant ones."""
    return [name for name in CONTROLS if name != "irrelevant" or run.task.irrelevant()]


def _record(run: Run, options: ControlsOptions) -> Recorded:
    every = ["untrained"] if run.settings.reasoning else controls_of(run)
    only = several_of("control", every if options.only is None else options.only, controls_of(run))
    if only != ["untrained"]:
        run.require_direct()
    if options.seed not in (None, run.settings.seed):
        raise InputError("Controls are drawn with the run's seed; leave out --seed.")
    places, twins = _unflipped(run, options.flips if "flips" in only else 0), _untwinned(run, only)
    networks = [name for name in NETWORKS if name in only and not run.control(name)]
    result = Recorded(run=str(run.path), controls=only, tokens=0, seconds=0)
    attends = bool(run.manifest.subject.attention_layers)
    attention = attends and "attention" in only and not run.attended.done
    if not (len(places[0]) or len(twins.games) or networks or attention):
        return result

    def counting(job: Callable[..., object], player: "Seat", *arguments: Any) -> None:
        tokens, start = player.engine.network.tokens_computed, time.perf_counter()
        job(run, player, *arguments)
        result.tokens += player.engine.network.tokens_computed - tokens
        result.seconds += time.perf_counter() - start

    engine = reload(run, options)
    seated = partial(seat, run, hooks=run.settings.hooks, batch_size=options.batch_size)
    games = sum(run.settings.games - len(run.part(name).finished) for name in networks)
    advice = "Free some, or leave them out: --no-controls."
    check_disk(run.path, run.manifest, seated(engine), games, fix=advice)
    with locked(run.path):
        outdate(run.path)
        counting(_counterfactuals, seated(engine), places, twins)
        if attention:
            counting(_attend, seated(engine))
        if "irrelevant" in networks:
            counting(_replay, seated(engine, run.task.irrelevant()), "irrelevant")
        if "untrained" in networks:
            held = options.model if isinstance(options.model, Held) else Held(options.model)
            held.engine = engine
            del engine
            counting(_replay, seated(_twin(run, held), mass=False), "untrained")
    return result


def untrained_engine(run: Run, options: Reloading) -> "Engine":
    """The network of the run's untrained control, which is recorded if need be. It takes the place
    of the model, which the options hold."""
    twin = _twin(run, options.model)
    if not run.control("untrained"):
        player = seat(
            run, twin, hooks=run.settings.hooks, batch_size=options.batch_size, mass=False
        )
        check_disk(run.path, run.manifest, player, run.settings.games, fix="Free some.")
        with locked(run.path):
            outdate(run.path)
            _replay(run, player, "untrained")
    if not _is_of(run.part("untrained").path, twin):
        raise AnotherTwinError(
            "The run's untrained control was drawn on another kind of device, or by another "
            "version of torch. To draw it again, delete the folder controls/untrained."
        )
    return twin


def _twin(run: Run, held: Held) -> "Engine":
    from beliefprobe import hooks

    assert held.engine
    make, held.engine = hooks.untrained_twin(held.engine, seed=run.settings.seed), None
    gc.collect()
    return make()


def _is_of(control: Path, engine: "Engine") -> bool:
    """A seed draws other weights on another device, and two networks must not share a control."""
    return (control / _WEIGHTS).is_file() and (control / _WEIGHTS).read_bytes() == _mark(engine)


def _mark(engine: "Engine") -> bytes:
    from beliefprobe.hooks.loading.identity import weights_sample

    return weights_sample(engine.model).encode()


def _mended(run: Run) -> Run:
    if damaged_controls(run, thorough=False):
        with locked(run.path):
            mend_controls(run, thorough=False)
    return run


def _unflipped(run: Run, per_game: int) -> tuple[np.ndarray, np.ndarray]:
    """The index and column of the outcomes that are still to be flipped."""
    games, columns = flip_places(run.history, per_game, seed=run.settings.seed)
    wanted = pd.MultiIndex.from_arrays([run.history.games[games], columns + 1])
    missing = ~wanted.isin(pd.MultiIndex.from_frame(run.flips()[["game", "flipped"]]))
    return games[missing], columns[missing]


def _untwinned(run: Run, only: Sequence[str]) -> Any:
    twins = run.task.twins(run.history)
    missing = ~np.isin(twins.games, run.part("twins").finished) & ("twins" in only)
    return twins.take(np.flatnonzero(missing))


def _replay(run: Run, player: "Seat", name: str) -> None:
    if not _is_of(folder := run.part(name).path, player.engine):
        outdate(run.path, [folder])
        write_file(folder / _WEIGHTS, _mark(player.engine))
    dealt = run.task.replayed(run.history, seed=run.settings.seed)
    play = partial(_reread, run, player) if run.settings.reasoning else player.play
    record(run.part(name), play, dealt, f"Replaying, {name}")


def _reread(run: Run, player: Any, dealt: Any) -> Iterator[Sequence["Recording"]]:
    """A control that wrote thoughts of its own would differ in its text as well as its weights."""
    from beliefprobe.experiments.rereading import Stored, reread

    stages = {x: run.traces(x).set_index(["game", "round"]).positions for x in CHOOSING}

    def stored(game: int) -> Stored:
        own = {(x, round): at for x in CHOOSING for round, at in stages[x][game].items()}
        return Stored(
            run.history.take(np.flatnonzero(run.history.games == game)), run.texts(game), own
        )

    return reread(player, dealt, stored)


def _attend(run: Run, player: "Seat") -> None:
    """Play stores raw attention alone: the other forms need the sinks, and so the whole text."""
    from beliefprobe.experiments.privilege import attend

    games = range(min(run.settings.games, ATTENDED_GAMES))
    spans = np.eye(player.transcripts.n_spans, dtype=bool)
    with progress("Attention", len(games)) as advance:
        endings = (
            player.transcripts.last_question(run.history, i).forks[0]
            for i in counted(games, advance)
        )
        attended = attend(player.engine, ((x.tokens, spans[x.spans]) for x in endings))
    run.attended.write(0, {"tokens": attended.tokens}, attended.spans)


def _counterfactuals(
    run: Run, player: "Seat", places: tuple[np.ndarray, np.ndarray], twins: Any
) -> None:
    """Flips and twins go together, as they share the start of their game."""
    from beliefprobe.experiments.counterfactuals import answer_all

    (games, columns), settings, task = places, run.settings, run.task
    variants = twins.join([task.flipped(run.history, games, columns), twins])
    if not len(variants.games):
        return
    with progress("Flips and twins", len(variants.games)) as advance:
        for batch in answer_all(player, variants, seed=settings.seed):
            if flips := [i for i in batch if i < len(games)]:
                answered = twins.join([batch[i].history for i in flips])
                effects = task.flip_effects(
                    run.history.take(games[flips]), answered, columns[flips]
                )
                write_flips(run.part("flips").path, effects)
            if reordered := [played for i, played in batch.items() if i >= len(games)]:
                write_shard(run.part("twins").path, reordered, settings, task)
            advance(len(batch))
