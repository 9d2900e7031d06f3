"""Whom an organism learns from, and how its folder records that."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study.tools import OrganismOptions
from beliefprobe.tasks import Agent, load_agent, simulate
from beliefprobe.tasks.buttons.agents import agent_with, parameters_of
from beliefprobe.tasks.buttons.cognition import Watcher
from beliefprobe.tasks.catalogue import OF_BUTTONS
from beliefprobe.tasks.episodes import hashed
from beliefprobe.tasks.protocol import Task

_LOG_THETA = 4.0
_SAMPLED = 4  # games, whose probabilities stand for an agent that has no parameters


class Teacher(NamedTuple):
    agent: Any  # None stands for the task's ideal observer.
    record: dict[str, Any]  # as JSON. Another teacher has another.


def teacher_of(options: OrganismOptions, task: Task) -> Teacher:
    given, beta, kappas = options.agent, options.beta, (options.kappa_s, options.kappa_f)
    if task.name not in OF_BUTTONS:
        if any(x is not None for x in (given, beta, *kappas)):
            raise InputError(
                f"In {task.name}, an organism learns the ideal observer. Give no agent."
            )
        return Teacher(None, {"observer": _hashed(task.deal(range(_SAMPLED), seed=0).ideal)})
    if (given is None) == (beta is None) or (given and kappas != (None, None)):
        raise InputError("Give --beta, with or without the κs; or give --agent alone.")
    name, agent = "an agent of your own", given if beta is None else _with_leak(beta, *kappas, task)
    if isinstance(given, str | Path):
        name, agent = load_agent(given, task.game)
    if isinstance(agent, Agent):
        agent = agent_with(record := parameters_of(agent), task.game)
        watching = task.name == "watch"
        return Teacher(Watcher(**vars(agent), game=task.game) if watching else agent, record)
    if task.name == "watch":
        raise InputError("In watch, the teacher needs a β: a published agent, or PARAMS.json.")
    if not (hasattr(agent, "press") and hasattr(agent, "answer")):
        raise InputError("An agent needs the methods press and answer.")
    games = simulate(agent, task.game, games=_SAMPLED)
    probabilities = np.append(games.sample_probs[games.played], games.answer_probs[games.asked])
    return Teacher(agent, {"name": name, "policy": _hashed(probabilities)})


def _hashed(probabilities: np.ndarray) -> str:
    return hashed(np.round(1e6 * probabilities).ravel())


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
