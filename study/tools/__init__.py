"""The commands that need no run: checking a model, and the agents whose truth is known."""

from pathlib import Path
from typing import Any

from beliefprobe.study.analyses.fit import PAPER_GAMES
from beliefprobe.study.options import (
    GameOptions,
    ModelOptions,
    Options,
    Prompted,
    Seeded,
    TaskOptions,
    flag,
)


class CheckOptions(ModelOptions, Prompted, GameOptions):
    """Compare our numbers with plain transformers, on this model."""

    command, positional = "check", ("model",)


class OrganismOptions(TaskOptions):
    """Train a small model with a planted memory."""

    command, positional = "organism", ("out",)
    out: Path = flag(..., "Where to save the model.", metavar="FOLDER")
    beta: float | None = flag(None, "The memory leak to plant, from -1 to 1.")
    kappa_s: float | None = flag(
        None, "Its weight on presses.  [default: a third of the default κ_f]"
    )
    kappa_f: float | None = flag(None, "Its weight on answers.  [default: scaled to the leak]")
    agent: Any = flag(None, "A whole agent, in place of those three.", metavar="NAME|FILE")
    steps: int = flag(1000, "Each on 16 new games.")
    seed: int = flag(0, "Seeds the weights and the lessons.")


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


class PpoOptions(GameOptions, Seeded):
    """Train the paper's PPO sampler. Needs the ppo extra."""

    command, positional = "ppo", ("out",)
    out: Path = flag(..., "Where to save the policy.", metavar="POLICY.safetensors")
    steps: int = flag(5_000_000, "Presses to train on.")
