"""The commands that need no run: checking a model, and the agents whose truth is known."""

from pathlib import Path
from typing import Any

from beliefprobe.study.analyses.fit import PAPER_GAMES
from beliefprobe.study.options import (
    GameOptions,
    ModelOptions,
    Options,
    Precise,
    Prompted,
    Seeded,
    TaskOptions,
    flag,
    free,
)

# The defaults of `organism`: for a new small model, and with --from.
SMALL_COURSE = {"steps": 1000, "batch": 16, "rate": 0.015, "press_weight": 1}
ADAPTER_COURSE = {"steps": 200, "batch": 4, "rate": 0.008, "press_weight": 1.5}
RANK = 16


def _defaults(name: str) -> str:
    return f"[default: {SMALL_COURSE[name]}; with --from, {ADAPTER_COURSE[name]}]"


class CheckOptions(ModelOptions, Prompted, GameOptions):
    """Compare our numbers with plain transformers, on this model."""

    command, positional = "check", ("model",)


class OrganismOptions(TaskOptions, Prompted, Precise):
    """Plant a memory in a new small model, or teach it to a pretrained one."""

    command, positional = "organism", ("out",)
    out: Path = flag(..., "Where to save the model.", metavar="FOLDER")
    base: Any = flag(
        None, "Teach this pretrained model, by a LoRA adapter.", "--from", metavar="MODEL"
    )
    beta: float | None = flag(None, "The memory leak to plant, from -1 to 1.")
    kappa_s: float | None = flag(
        None, "Its weight on presses.  [default: a third of the default κ_f]"
    )
    kappa_f: float | None = flag(None, "Its weight on answers.  [default: scaled to the leak]")
    agent: Any = flag(None, "A whole agent, in place of those three.", metavar="NAME|FILE")
    steps: int | None = flag(None, f"Of training.  {_defaults('steps')}")
    batch: int | None = flag(None, f"New games in each step.  {_defaults('batch')}")
    rate: float | None = flag(None, f"The learning rate.  {_defaults('rate')}", gt=0, le=1)
    press_weight: float | None = flag(
        None, f"Of a press's error, beside an answer's.  {_defaults('press_weight')}", gt=0, le=1000
    )
    rank: int | None = flag(None, f"Of the adapter.  [default: {RANK}]", ge=1, le=1024)
    checkpoints: int = flag(0, "Also keep the model at so many earlier steps, for `series`.")
    chat: bool | None = flag(
        None, "With --from, use the chat template.  [default: if there is one]"
    )
    seed: int = flag(0, "Seeds the weights and the lessons.")
    distributed: bool = free(False, None)


class Unseeded(Options):
    seed: int = flag(0, "Has no effect here: nothing is drawn.", ge=0)


class OptimalOptions(GameOptions, Unseeded):
    """Compute the best possible success, exactly."""

    command = "optimal"


class AgentsOptions(Unseeded):
    """List the agents that `simulate` knows by name."""

    command = "agents"


class SimulateOptions(GameOptions, Seeded):
    """Let a reference, published or given agent play."""

    command, positional = "simulate", ("agent", "out")
    agent: Any = flag(
        ..., "A name from `agents`, PARAMS.json, or a policy from `ppo`.", metavar="NAME|FILE"
    )
    out: Path | None = flag(None, "A .csv or .parquet file.", metavar="TABLE")
    games: int = flag(PAPER_GAMES, "How many games to play.")
    forks: bool = flag(False, "Also ask the final question after every round, on a fork.")
    probabilities: bool = flag(False, "Also write the agent's probabilities.")
    transcripts: Path | None = flag(
        None, "Also write the games as chats, to train on.", metavar="FILE.jsonl"
    )
    prompt: Any = flag(None, "Their wording.  [default: standard]", metavar="NAME|FILE")


class PpoOptions(GameOptions, Seeded):
    """Train the paper's PPO sampler. Needs the ppo extra."""

    command, positional = "ppo", ("out",)
    out: Path = flag(..., "Where to save the policy.", metavar="POLICY.safetensors")
    steps: int = flag(5_000_000, "Presses to train on.")
