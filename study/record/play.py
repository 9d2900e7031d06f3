"""`play`: seat a model at the game, and store each game as it finishes."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common.progress import progress, say
from beliefprobe.study.record import PlayOptions, released
from beliefprobe.study.record.distributed import Processes
from beliefprobe.study.record.loading import Held, load
from beliefprobe.study.record.mending import mend
from beliefprobe.study.record.planning import Schedule
from beliefprobe.study.record.replies import Replies
from beliefprobe.study.store.earlier import outdate, updating
from beliefprobe.study.store.files import locked
from beliefprobe.study.store.identity import model_facts
from beliefprobe.study.store.manifest import (
    MANIFEST,
    Execution,
    RunManifest,
    Seated,
    Settings,
    refuse_if_different,
)
from beliefprobe.study.store.precision import RanIn
from beliefprobe.study.store.run import Run
from beliefprobe.study.store.shards import write_shard
from beliefprobe.tasks.protocol import Task

if TYPE_CHECKING:
    from beliefprobe.experiments.seat import Recording, Seat
    from beliefprobe.hooks import Engine
    from beliefprobe.hooks.loading.rounding import Contrasts

_SHARD_GAMES = 32  # Writing takes a copy of a shard, and a whole pool can finish at once.


class PlayResult(Result, RanIn):
    run: str
    games: int
    new_games: int
    tokens: int
    seconds: float
    device: str
    path: str
    processes: int
    rank: int
    replies: Replies | None = None


class Play(Command[PlayOptions, PlayResult]):
    """`model` can also be a loaded model, with its `tokenizer`, and `reasoning` all the settings of
    `Reasoning`. If `distributed`, every process of a launcher makes this call, and plays its
    share."""

    def call(self, options: PlayOptions) -> PlayResult:
        return _play(options)

    def sentences(self, result: PlayResult) -> Iterator[str]:
        shared = f" They were shared among {result.processes} processes."
        yield (
            f"{result.run} holds {result.games} games. Played {result.new_games} of them now: "
            f"{result.tokens:,} tokens in {result.seconds:.1f} s, in {result.dtype} on "
            f"{result.device}.{shared if result.processes > 1 else ''}"
        )
        yield from result.precision()
        if result.replies:
            yield str(result.replies)


def _play(options: PlayOptions) -> PlayResult:
    held = options.model if isinstance(options.model, Held) else Held(options.model)
    given = held.model if isinstance(held.model, tuple) else (held.model, options.tokenizer)
    (model, tokenizer), layers, dtype, chat = given, options.layers, options.dtype, options.chat
    plan = Schedule.of(options.but(model=model))
    if (stored := plan.claim(layers)) and dtype == "auto":
        dtype = stored.subject.dtype  # Another machine might pick another.

    say(f"Loading {plan.settings.model}")
    processes = Processes.join() if options.distributed else Processes()
    device, trusted = processes.device(options.device), options.trust_remote_code
    loading = partial(load, model, tokenizer, device=device, trust_remote_code=trusted)
    engine = loading(dtype=dtype, trial=None if stored else partial(_trial, plan.task, chat))
    if (first := processes.gather(engine.precision)[0]) != engine.precision:
        del engine  # Another card, or less free memory, can lead to another choice.
        engine = loading(dtype=first)
    held.engine = engine
    plan = plan.with_layers(layers, len(engine.network.blocks))
    player = _seat(engine, plan, chat=chat, batch_size=options.batch_size)
    folder, manifest = plan.folder, _describe(plan.settings, player)
    if reason := manifest.execution.plain_reason:
        say(f"This model takes the plain path, which is exact but slow: {reason}.")
    missing = plan.settings.games - (len(plan.sound(stored).finished) if stored else 0)
    advice = "Choose fewer --games or --layers, or another disk with --out."
    check_disk(folder, manifest, player, missing, fix=advice)
    processes.gather(None)  # Nobody is still looking at the folder as it was.

    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder) if processes.leads else nullcontext():
        if processes.leads:
            _start(plan, manifest, engine, on_disk=isinstance(model, str | Path))
        run = _shared(plan, manifest, processes)
        tokens, start = engine.network.tokens_computed, time.perf_counter()
        dealt = plan.deal().take(np.arange(processes.rank, plan.settings.games, processes.size))
        played = record(run, player.play, dealt, "Replaying" if plan.fixed else "Playing")
        totals = np.sum(processes.gather([played, engine.network.tokens_computed - tokens]), axis=0)
    result = PlayResult(
        run=str(folder),
        games=plan.settings.games,
        new_games=int(totals[0]),
        tokens=int(totals[1]),
        seconds=time.perf_counter() - start,
        device=str(engine.device),
        dtype=engine.precision,
        rounding=run.manifest.execution.rounding,
        path=manifest.execution.path,
        processes=processes.size,
        rank=processes.rank,
    )
    if plan.settings.reasoning:
        result.replies = Replies(**Run.open(folder).replies)
    return result


def _trial(task: Task, chat: bool | None, engine: "Engine") -> "Contrasts":
    from beliefprobe.experiments.players import seated

    return seated(engine, task, chat=chat, forks=False).contrasts()


def _seat(engine: "Engine", plan: Schedule, **options: Any) -> "Seat":
    from beliefprobe.experiments.players import seated

    settings = plan.settings
    options |= {"forks": settings.forks, "hooks": settings.hooks, "attention": settings.attention}
    player = seated(engine, plan.task, **options)
    engine.verify(player.longest_game)
    return player


def _start(plan: Schedule, manifest: RunManifest, engine: "Engine", *, on_disk: bool) -> None:
    """Make the folder hold this run, with no analysis of other games. The caller holds the lock."""
    if not (stored := plan.claim(plan.settings.layers)):
        manifest.write(plan.folder)
        return
    refuse_if_different(plan.folder, stored.subject, manifest.subject)
    if not stored.subject.identity:
        _vouch(plan, stored, engine, on_disk=on_disk)
    updated = stored.model_copy(update={"settings": plan.settings})
    if on_disk:  # Later commands will look for the model where it is now.
        subject = stored.subject.model_copy(update={"revision": engine.revision})
        updated = updated.model_copy(update={"subject": subject})
    else:
        settings = plan.settings.model_copy(update={"model": stored.settings.model})
        updated = updated.model_copy(update={"settings": settings})
    with updating(plan.folder):
        mend(Run.open(plan.folder), plan.settings.games)
        if updated != stored:
            outdate(plan.folder)
            updated.write(plan.folder)


def _vouch(plan: Schedule, stored: RunManifest, engine: "Engine", *, on_disk: bool) -> None:
    """Refuse to go on with a run of an earlier format, unless its model is evidently the same."""
    run = plan.sound(stored)
    if released.contradicts(run, engine):
        cause = released.CONTRADICTED
    elif released.is_exact(run):
        return
    elif on_disk or len(run.finished) >= plan.settings.games:
        model = plan.settings.model
        released.refuse_if_changed(plan.folder / MANIFEST, stored.subject, model, engine.revision)
        return
    else:
        cause = "an earlier version made it, and kept too little to recognise a model in memory"
    raise FileExistsError(f"{plan.folder} cannot go on: {cause}. Choose another folder with --out.")


def _shared(plan: Schedule, manifest: RunManifest, processes: Processes) -> Run:
    """The run, once the first process has started it."""
    places = processes.gather(str(plan.folder.resolve()))
    if len(set(places)) > 1 or not (plan.folder / MANIFEST).exists():
        raise InputError(f"All processes must see one folder, {places[0]}, on a shared disk.")
    run = Run.open(plan.folder)
    refuse_if_different(plan.folder, run.settings, manifest.settings)
    refuse_if_different(plan.folder, run.manifest.subject, manifest.subject)
    return run


def record(
    run: Run, play: Callable[[Any], Iterator[Sequence["Recording"]]], dealt: Any, label: str
) -> int:
    """Play the dealt games that the run lacks, and count them. The caller holds the lock."""
    from beliefprobe.probes.cores import workers

    def write(finished: Sequence["Recording"]) -> None:
        for first in range(0, len(finished), _SHARD_GAMES):
            write_shard(run.path, finished[first : first + _SHARD_GAMES], run.settings, run.task)
        advance(len(finished))

    todo = np.flatnonzero(~np.isin(dealt.games, run.finished))
    done = len(dealt.games) - len(todo)
    # The model plays on while one step's games are written, but no further.
    with progress(label, len(dealt.games), done=done) as advance, workers(1, cores=1) as writer:
        writing = writer.submit(write, [])
        for finished in filter(None, play(dealt.take(todo))):
            writing.result()
            writing = writer.submit(write, finished)
        writing.result()
    return len(todo)


def check_disk(
    folder: Path, manifest: RunManifest, player: "Seat", games: int, *, fix: str
) -> None:
    activations, attention = player.bytes_per_game(manifest.settings.sites)
    per_game = activations * len(manifest.layers) / manifest.subject.layers + attention
    needed = games * per_game * 1.1  # The tables, and games longer than average.
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise OSError(
            f"{games:,} games need about {needed / 1e9:,.2f} GB of disk, but {existing} has "
            f"{free / 1e9:,.2f} GB free. {fix}"
        )


def _describe(settings: Settings, player: "Seat") -> RunManifest:
    engine, transcripts = player.engine, player.transcripts
    return RunManifest(
        settings=settings,
        prompt_hash=settings.prompt.digest,
        subject=Seated(
            **model_facts(engine),
            chat=player.dialogue.chat,
            tokens_hash=transcripts.digest(),
            d_model=engine.sample.resid.shape[1],
            attention_layers=engine.attention_layers if settings.attention else [],
            press_tokens=list(transcripts.press_tokens),
            answer_tokens=list(transcripts.answer_tokens),
        ),
        execution=Execution.of(engine, player.longest),
    )
