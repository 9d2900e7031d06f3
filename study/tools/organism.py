"""`organism`: plant a known agent in a model, and save that as any other model."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefprobe.errors import InputError
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common import limits
from beliefprobe.study.common.progress import progress, say
from beliefprobe.study.common.text import number, several, with_and
from beliefprobe.study.record.distributed import Processes
from beliefprobe.study.store.files import locked
from beliefprobe.study.store.models import name_of
from beliefprobe.study.store.organisms import OrganismFolder, steps_of
from beliefprobe.study.tools import ADAPTER_COURSE, RANK, SMALL_COURSE, OrganismOptions
from beliefprobe.study.tools.teachers import Teacher, teacher_of
from beliefprobe.tasks.buttons.prompts import ADAPTER_PROMPT, ORGANISM_PROMPT
from beliefprobe.tasks.catalogue import OF_BUTTONS, load_task, settings_of
from beliefprobe.tasks.protocol import Task

if TYPE_CHECKING:
    from beliefprobe.experiments.teaching import Pupil

MAX_BUTTONS, MAX_ROUNDS = 6, 30  # of a small organism, in which each set of buttons is a token
FAITHFUL = 0.99
_TESTED, _TESTED_ADAPTED = 500, 100  # games
_KEEP_SECONDS = 30  # of training, which a kill can lose
_FOR_ADAPTERS = ("prompt", "chat", "rank", "dtype", "trust_remote_code", "tokenizer")
_WORDING = "prompt.toml"


class Taught(Result):
    model: str
    base: str | None = None
    agent: dict[str, Any]
    fidelity: float
    checkpoints: list[str] = []


class Teach(Command[OrganismOptions, Taught]):
    """`base` is the command line's --from, and `agent` can also be an agent in memory. The same
    call again resumes, or keeps the folder. If `distributed`, every process of a launcher makes
    this call, and learns from its share of each step's games."""

    def call(self, options: OrganismOptions) -> Taught:
        options = _completed(options)
        task = load_task(options.task or "buttons", options.game, options.prompt)
        _check_size(task, options)
        teacher = teacher_of(options, task)
        folder, start = _folder(options, task, teacher), time.perf_counter()
        processes, seconds = Processes.join() if options.distributed else Processes(), 0.0
        if not (record := folder.finished()):
            record = _teach(options, task, teacher, folder, processes)
            seconds = time.perf_counter() - start
        kept = list(map(str, steps_of(folder.path).values()))[:-1]
        return Taught.model_validate(
            record
            | {"model": str(folder.path), "checkpoints": kept, "seconds": seconds}
            | {"processes": processes.size, "rank": processes.rank}
        )

    def sentences(self, result: Taught) -> Iterator[str]:
        taught = "its task's ideal observer"
        if "name" in result.agent:
            taught = f"to play as {result.agent['name']}"
        if "beta" in result.agent:
            beta, kappa = (number(result.agent[name], digits=3) for name in ("beta", "kappa_f"))
            taught = f"β = {beta} and κ_f = {kappa}"
        pupil = f"{result.model}, an adapter for {result.base}," if result.base else result.model
        yield (
            f"{pupil} was taught {taught}. In new games, its answers' logits follow the agent's "
            f"with an R² of {number(result.fidelity, digits=4)} in the worst round."
        )
        if result.fidelity < FAITHFUL:
            yield (
                f"Below {FAITHFUL}, that is too loose for ground truth: the model's own parameters "
                "may differ from the agent's. `run` measures them. More --steps may help."
            )
        if result.checkpoints:
            count = several(len(result.checkpoints), "checkpoint")
            yield f"It has {count}, for `beliefprobe series {result.model}`."


def _completed(options: OrganismOptions) -> OrganismOptions:
    """With the defaults of its kind of organism."""
    fields, playing = OrganismOptions.model_fields, options.task in (None, "buttons")
    if options.base is None:
        if given := [x for x in _FOR_ADAPTERS if getattr(options, x) != fields[x].default]:
            flags = with_and(f"--{x.replace('_', '-')}" for x in given)
            raise InputError(f"Without --from MODEL, leave out {flags}.")
        defaults = SMALL_COURSE | {"prompt": ORGANISM_PROMPT if playing else None}
    elif isinstance(options.base, str | Path):
        defaults = ADAPTER_COURSE | {"prompt": ADAPTER_PROMPT if playing else None, "rank": RANK}
    else:
        raise InputError("An adapter must name its base model. Save yours, and give its folder.")
    return options.but(**{k: x for k, x in defaults.items() if getattr(options, k) is None})


def _check_size(task: Task, options: Any) -> None:
    large = getattr(task.game, "buttons", 0) > MAX_BUTTONS or task.game.max_rounds > MAX_ROUNDS
    if large and not options.base:
        raise InputError(f"An organism takes up to {MAX_BUTTONS} buttons and {MAX_ROUNDS} rounds.")
    limits.check_count("steps", options.steps, 1, limits.ORGANISM_STEPS)
    limits.check_count("batch", options.batch, 1, limits.ORGANISM_BATCH)
    limits.check_count(
        "checkpoints", options.checkpoints, 0, min(options.steps, limits.CHECKPOINTS)
    )
    if not 0 <= options.seed < 2**62:
        raise InputError("The seed must be from 0 to 2^62.")


def _folder(options: OrganismOptions, task: Task, teacher: Teacher) -> OrganismFolder:
    """A small organism's recipe names only what is not the default, as it always has."""
    recipe: dict[str, Any] = {"agent": teacher.record, "steps": options.steps, "seed": options.seed}
    recipe |= {
        name: x
        for name in ("batch", "rate", "press_weight")
        if (x := getattr(options, name)) != SMALL_COURSE[name] or options.base
    }
    if options.checkpoints:
        recipe["kept_steps"] = checkpoint_steps(options.steps or 0, options.checkpoints)
    prompt, beside = options.prompt, {}
    if options.base:
        recipe |= {"base": name_of(options.base), "adapter_rank": options.rank}
        recipe |= {"chat": options.chat, "prompt_hash": task.prompt.digest}
        recipe |= {} if options.dtype == "auto" else {"dtype": options.dtype}
        if task.name in OF_BUTTONS:  # A built-in wording may change, and a file may move.
            prompt, beside = _WORDING, {_WORDING: task.prompt.as_toml().encode()}
    card = {"task": task.name, "prompt": prompt, "game": settings_of(task.game), "organism": recipe}
    return OrganismFolder(options.out, card, beside)


def checkpoint_steps(steps: int, count: int) -> list[int]:
    """From step 0, and closer together early on, where most changes."""
    return [i + round((steps - count) * (i / count) ** 2) for i in range(count)]


def _teach(
    options: OrganismOptions,
    task: Task,
    teacher: Teacher,
    folder: OrganismFolder,
    processes: Processes,
) -> dict[str, Any]:
    from safetensors.torch import load, save

    from beliefprobe.experiments.teaching import Share
    from beliefprobe.hooks.loading.identity import weights_sample

    pupil, parts = _pupil(options, task, teacher, processes)
    engine = pupil.engine
    facts: dict[str, Any] = (
        {"revision": engine.revision, "precision": engine.precision} if options.base else {}
    )
    kept, leads = folder.card["organism"].get("kept_steps", ()), processes.leads
    start = weights_sample(engine.model)
    # After this, nobody is still looking at the folder as it was.
    if len(chosen := set(processes.gather(engine.precision))) > 1:
        raise InputError(f"The processes chose {with_and(sorted(chosen))}. Name one with --dtype.")
    folder.path.mkdir(parents=True, exist_ok=True)
    with locked(folder.path) if leads else nullcontext():
        if record := folder.finished():  # Another command may have been there meanwhile.
            return record
        if state := folder.state(start):
            pupil.restore(load(state))
            say(f"Going on from step {pupil.step}.")
        if len(set(processes.gather(pupil.step))) > 1:
            raise InputError(f"All processes must see one folder, {folder.path}, on a shared disk.")
        if leads:
            folder.begin(start)
        with (
            processes.adding_up(engine.device) as add_up,
            progress("Teaching", pupil.course.steps, done=pupil.step) as advance,
        ):
            saved, training = (
                time.monotonic(),
                pupil.train(Share(processes.rank, processes.size, add_up)),
            )
            while pupil.step < pupil.course.steps:
                if leads and pupil.step in kept:
                    folder.keep_checkpoint(parts, step=pupil.step, **facts)
                next(training)
                if leads and time.monotonic() - saved > _KEEP_SECONDS:
                    folder.keep_state(save(pupil.state()))
                    saved = time.monotonic()
                advance(1)
        facts["fidelity"] = pupil.fidelity(_TESTED_ADAPTED if options.base else _TESTED)
        return folder.finish(parts, **facts) if leads else folder.card["organism"] | facts


def _pupil(
    options: Any, task: Task, teacher: Teacher, processes: Processes
) -> tuple["Pupil", list[Any]]:
    """And the functions that save it in a folder."""
    from beliefprobe.experiments.lessons import lessons_of
    from beliefprobe.experiments.organism import newborn
    from beliefprobe.experiments.teaching import Course, Pupil
    from beliefprobe.hooks import Dialogue
    from beliefprobe.hooks.loading.adapters import check_adaptable, with_adapter

    course = Course(options.steps, options.batch, options.rate, options.seed, options.press_weight)
    if not options.base:
        engine = newborn(task, seed=course.deals)
        lessons = lessons_of(teacher.agent, task, Dialogue(engine.tokenizer))
        save = engine.model.save_pretrained
    else:
        source = str(options.base)
        how = {"rank": options.rank, "trust_remote_code": options.trust_remote_code}
        checkpoint = check_adaptable(source, **how)
        tokenizer = options.tokenizer or checkpoint.tokenizer()
        lessons = lessons_of(teacher.agent, task, Dialogue(tokenizer, chat=options.chat))
        if options.chat is False:  # So it is played as it was taught.
            tokenizer = deepcopy(tokenizer)
            tokenizer.chat_template = None
        say(f"Loading {source}")
        how |= {"device": processes.device(options.device), "dtype": options.dtype}
        engine, adapter = with_adapter(source, seed=course.deals, tokenizer=tokenizer, **how)
        save = partial(adapter.save_pretrained, save_embedding_layers=False)
    return Pupil(engine, lessons, course), [save, engine.tokenizer.save_pretrained]
