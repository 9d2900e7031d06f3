"""Agents by name or from a file: the reference samplers, the paper's 41, and the user's own."""

import csv
import re
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.errors.validation import Checked, read_json
from beliefprobe.tasks.buttons.cognition import PAPERS, Agent
from beliefprobe.tasks.buttons.game import Game
from beliefprobe.tasks.buttons.memories import SHAPES, Memory, MemoryName
from beliefprobe.tasks.buttons.optimal import Optimal
from beliefprobe.tasks.buttons.samplers import Greedy, Learned, Random
from beliefprobe.tasks.buttons.simulation import Policy

SAMPLERS = ("optimal", "greedy", "random")
EXTENDED = ":extended"  # more reasoning effort; for people, probably the best quarter
_Weight = Annotated[float, Field(ge=-1e6, le=1e6)]
_Bias = tuple[Annotated[float, Field(gt=0, le=1e6)], ...]


class Published(NamedTuple):
    agent: Agent
    train_nll: float
    test_nll: float


class _Parameters(Checked):
    beta: float = Field(ge=-1, le=1)
    kappa_s: _Weight
    kappa_f: _Weight
    omega_s: _Bias | None = None
    omega_f: _Bias | None = None
    log_theta: _Weight = 0.0
    memory: MemoryName = "evidence"
    red_share: _Weight = 0.5
    pseudo_count: float = Field(default=1, gt=0, le=1e6)


@cache
def published_agents() -> dict[str, Published]:
    """Tables 1 and 2 of "Reasoning aligns language models to human cognition"."""
    _, *lines = (
        (files("beliefprobe.tasks.buttons") / "published.csv").read_text("utf-8").splitlines()
    )
    agents = {}
    for row in csv.DictReader(lines):
        name = row.pop("agent") + (EXTENDED if row.pop("reasoning") == "extended" else "")
        x = {key: float(value) for key, value in row.items()}
        omega_s, omega_f = (tuple(x[f"omega_{phase}_{b}"] for b in "ABCD") for phase in "sf")
        agent = Agent(x["beta"], x["kappa_s"], x["kappa_f"], omega_s, omega_f, x["log_theta"])
        agents[name] = Published(agent, x["train_nll"], x["test_nll"])
    return agents


def load_agent(source: str | Path, game: Game) -> tuple[str, Policy]:
    """The name and the agent, from a name, a JSON file of parameters, or a policy from `ppo`."""
    path = Path(source)
    if path.suffix.lower() == ".safetensors":
        return path.stem, Learned.load(path, game)
    if path.suffix.lower() == ".json":
        return path.stem, _read_parameters(path, game)
    name = _proper_name(str(source))
    if name == "optimal":
        return name, Optimal(game)
    if name in SAMPLERS:
        return name, Greedy() if name == "greedy" else Random()
    return name, _check_buttons(published_agents()[name].agent, game, name)


def agent_from(summary: dict[str, Any]) -> Agent:
    """The agent of a fit's JSON: the one whose latents are the probes' targets."""
    return Agent(
        beta=summary["beta"] or 0.0,
        kappa_s=summary.get("kappa_s") or 0.0,
        kappa_f=summary["kappa_f"],
        omega_s=tuple(summary.get("omega_s") or summary["omega_f"]),
        omega_f=tuple(summary["omega_f"]),
        log_theta=summary.get("log_theta") or 0.0,
        memory=memory_from(summary),
    )


def memory_from(values: dict[str, Any]) -> Memory:
    name = values.get("memory", PAPERS.name)
    return Memory(name, values[SHAPES[name]] if name in SHAPES else 0)


def parameters_of(agent: Agent) -> dict[str, Any]:
    """As `agent_with` takes them. The paper's memory goes without saying."""
    values = {name: x for name, x in vars(agent).items() if name in _Parameters.model_fields}
    if (memory := values.pop("memory")) != PAPERS:
        values["memory"] = memory.name
    return values | ({SHAPES[memory.name]: memory.shape} if memory.name in SHAPES else {})


def agent_with(values: Any, game: Game, source: object = None) -> Agent:
    """The agent of these parameters, checked. ω is flat unless it is given."""
    flat: dict[str, Any] = dict.fromkeys(["omega_s", "omega_f"], (1 / game.buttons,) * game.buttons)
    given = _Parameters.parse(values, source).model_dump(exclude_none=True)
    given["memory"] = memory_from(given)
    kept = {name: x for name, x in given.items() if name not in SHAPES.values()}
    return _check_buttons(Agent(**flat | kept), game, source or "The agent")


def _check_buttons(agent: Agent, game: Game, name: object) -> Agent:
    for omega in (agent.omega_s, agent.omega_f):
        if len(omega) != game.buttons:
            raise InputError(f"{name} has ω for {len(omega)} buttons, not {game.buttons}.")
    return agent


def _proper_name(name: str) -> str:
    """Case and punctuation do not matter, and `base` may be spelt out."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold()).removesuffix("base")

    names = {plain(known): known for known in (*SAMPLERS, *published_agents())}
    if plain(name) not in names:
        near = [f"'{names[match]}'" for match in get_close_matches(plain(name), names)]
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise InputError(f"There is no agent '{name}'.{hint} `beliefprobe agents` lists them.")
    return names[plain(name)]


def _read_parameters(path: Path, game: Game) -> Agent:
    """The parameters alone, or what `fit --json` prints for one agent."""
    values = read_json(path)
    cause = f"{path} must hold the parameters, or the fit, of one agent."
    with as_input_error(cause, ValueError, LookupError, TypeError, AttributeError):
        if "agents" in values:
            [values] = values["agents"].values()
        if "identified" in values:
            values = parameters_of(agent_from(values))
    return agent_with(values, game, path)
