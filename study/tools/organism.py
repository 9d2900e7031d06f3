"""`organism`: train a small model with a planted memory, and save it as any other model."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common import limits
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.common.text import number
from beliefprobe.study.store.files import as_json, contents, write_file
from beliefprobe.study.store.models import CARD
from beliefprobe.study.tools import OrganismOptions
from beliefprobe.tasks import Agent, Game, load_agent
from beliefprobe.tasks.buttons.agents import agent_with, parameters_of
from beliefprobe.tasks.buttons.cognition import Watcher
from beliefprobe.tasks.buttons.prompts import ORGANISM_PROMPT
from beliefprobe.tasks.catalogue import OF_BUTTONS, load_task, settings_of
from beliefprobe.tasks.episodes import hashed
from beliefprobe.tasks.protocol import Task

MAX_BUTTONS, MAX_ROUNDS = 6, 30  # Each set of buttons is a token, and each game one sequence.
_LOG_THETA = 4.0
_UNFINISHED = ".partial-organism"


class Taught(Result):
    model: str
    agent: dict[str, Any]
    fidelity: float


class Teach(Command[OrganismOptions, Taught]):
    """A 3-layer Llama learns to play as an agent does. The same call again keeps the folder."""

    def call(self, options: OrganismOptions) -> Taught:
        return Taught.model_validate(_taught(options))

    def sentences(self, result: Taught) -> Iterator[str]:
        taught = "its task's ideal observer"
        if "beta" in result.agent:
            beta, kappa = (number(result.agent[name], digits=3) for name in ("beta", "kappa_f"))
            taught = f"β = {beta} and κ_f = {kappa}"
        yield (
            f"{result.model} was taught {taught}. In new games, its answers' "
            f"logits follow the agent's with an R² of {number(result.fidelity, digits=4)} in the "
            "worst round."
        )
        if result.fidelity < 0.99:
            yield "That is too loose for ground truth. Train another with more --steps."


def _taught(options: OrganismOptions) -> dict[str, Any]:
    folder, steps, seed, source = (
        options.out,
        options.steps,
        options.seed,
        options.task or "buttons",
    )
    task = load_task(
        source, options.game, prompt := ORGANISM_PROMPT if source == "buttons" else None
    )
    if getattr(task.game, "buttons", 0) > MAX_BUTTONS or task.game.max_rounds > MAX_ROUNDS:
        raise InputError(f"An organism takes up to {MAX_BUTTONS} buttons and {MAX_ROUNDS} rounds.")
    limits.check_count("steps", steps, 1, limits.ORGANISM_STEPS)
    if not 0 <= seed < 2**62:
        raise InputError("The seed must be from 0 to 2^62.")
    teacher = _teacher(options, task)
    taught = parameters_of(teacher) if teacher else {"observer": _fingerprint(task)}
    recipe = json.loads(as_json({"agent": taught, "steps": steps, "seed": seed}))
    if stored := _stored(folder, recipe, task):
        return {"model": str(folder), **stored, "seconds": 0.0}

    from beliefprobe.experiments.organism import Organism

    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    start, pupil = time.perf_counter(), Organism(teacher, task, seed=seed)
    with progress("Training", steps) as advance:
        list(counted(pupil.train(steps), advance))
    result = recipe | {"fidelity": pupil.fidelity()}
    card = {"task": task.name, "prompt": prompt, "game": settings_of(task.game), "organism": result}
    if not _stored(folder, recipe, task):  # Something else may have come to be there by now.
        _write(folder, {CARD: as_json(card)} | _files(pupil.model, pupil.tokenizer))
    return {"model": str(folder), **result, "seconds": time.perf_counter() - start}


def _teacher(options: OrganismOptions, task: Task) -> Agent | None:
    """None stands for the task's ideal observer."""
    agent, beta, kappas = options.agent, options.beta, (options.kappa_s, options.kappa_f)
    if task.name not in OF_BUTTONS:
        if any(x is not None for x in (agent, beta, *kappas)):
            raise InputError(
                f"In {task.name}, an organism learns the ideal observer. Give no agent."
            )
        return None
    if (agent is None) == (beta is None) or (agent and kappas != (None, None)):
        raise InputError("Give --beta, with or without the κs; or give --agent alone.")
    found = _given(agent, task.game) if beta is None else _with_leak(beta, *kappas, task)
    return Watcher(**vars(found), game=task.game) if task.name == "watch" else found


def _fingerprint(task: Task) -> str:
    """A hash of some games' ideal answers, so that a changed task makes another organism."""
    return hashed(np.round(1e6 * task.deal(range(4), seed=0).ideal).ravel())


def _files(*parts: Any) -> dict[str, bytes]:
    """What transformers saves of them."""
    from beliefprobe.hooks.loading.load import quiet

    with tempfile.TemporaryDirectory() as scratch, quiet():
        try:
            for part in parts:
                part.save_pretrained(scratch)
        except Exception as error:  # safetensors and tokenizers raise errors of their own.
            raise OSError(
                f"The organism could not be written to {scratch}: {error}. Free some space there, "
                "or set TMPDIR, and repeat the command."
            ) from error
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Half an organism is marked as ours to write again, and has no config to be loaded by."""
    write_file(folder / _UNFINISHED, b"")
    for name in sorted(files, key=lambda name: name == "config.json"):
        write_file(folder / name, files[name])
    (folder / _UNFINISHED).unlink()


def _with_leak(beta: float, kappa_s: float | None, kappa_f: float | None, task: Task) -> Agent:
    """By default κ gives the last round's logits about the same size, whatever the leak. At β = 0,
    a watcher is then the exact one."""
    game = task.game
    size = np.sqrt(game.max_rounds) if task.name == "watch" else 3
    kappa = float(size / np.linalg.norm((1 - np.clip(beta, -1, 1)) ** np.arange(game.max_rounds)))
    values: dict[str, Any] = {
        "beta": beta,
        "kappa_s": kappa / 3,
        "kappa_f": kappa,
        "log_theta": _LOG_THETA,
    }
    values |= {"memory": "change-point"} if game.hazard else {}
    given = {"kappa_s": kappa_s, "kappa_f": kappa_f}
    return agent_with(values | {name: x for name, x in given.items() if x is not None}, game)


def _given(agent: Any, game: Game) -> Agent:
    policy = load_agent(agent, game)[1] if isinstance(agent, str | Path) else agent
    if not isinstance(policy, Agent):
        raise InputError("An organism needs an agent with a β: a published one, or PARAMS.json.")
    return agent_with(parameters_of(policy), game)


def _stored(folder: Path, recipe: dict[str, Any], task: Task) -> dict[str, Any] | None:
    """This same organism's record, or None if the folder is free. Anything else is refused."""
    if (folder / _UNFINISHED).exists() or not (folder.is_file() or contents(folder)):
        return None
    try:
        card = read_json(folder / CARD)
        # A setting that the card lacks is newer than the card, and has its default.
        settings = (
            Game.parse(card["game"]).model_dump() if task.name in OF_BUTTONS else card["game"]
        )
        same = (card.get("task", "buttons"), settings) == (task.name, settings_of(task.game))
        if same and recipe.items() <= card["organism"].items():
            return card["organism"]
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise FileExistsError(f"{folder} holds something other than this organism. Choose another.")
