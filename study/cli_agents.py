"""The commands for agents whose truth is known."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from beliefprobe.study import defaults
from beliefprobe.study.calling import call
from beliefprobe.study.options import Forks, Games, Json, Open, Page, Rules, Seed, Unused

app = typer.Typer()


@app.command()
def organism(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to save the model.")],
    beta: Annotated[float | None, Option(help="The memory leak to plant, from -1 to 1.")] = None,
    kappa_s: Annotated[float | None, Option(help="[default: a third of the default κ_f]")] = None,
    kappa_f: Annotated[float | None, Option(help="[default: scaled to the leak]")] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A whole agent, in place of those three.")
    ] = None,
    steps: Annotated[int, Option(help="Each on 16 new games.")] = defaults.ORGANISM_STEPS,
    game: Rules = None,
    seed: Annotated[int, Option(min=0, help="Seeds the weights and the lessons.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a small model with a planted memory."""
    call("organism", **locals())


@app.command()
def optimal(game: Rules = None, seed: Unused = 0, as_json: Json = False) -> None:
    """Compute the best possible success, exactly."""
    call("optimal", **locals())


@app.command()
def simulate(
    agent: Annotated[
        str,
        Option(
            metavar="NAME|FILE", help="A name from `agents`, PARAMS.json, or a policy from `ppo`."
        ),
    ],
    out: Annotated[Path | None, Option(metavar="TABLE", help="A .csv or .parquet file.")] = None,
    games: Games = defaults.PAPER_GAMES,
    forks: Forks = False,
    probabilities: Annotated[bool, Option(help="Also write the agent's probabilities.")] = False,
    game: Rules = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Let a reference, published or given agent play."""
    call("simulate", **locals())


@app.command()
def agents(seed: Unused = 0, as_json: Json = False) -> None:
    """List the agents that `simulate` knows by name."""
    call("agents", **locals())


@app.command()
def recover(
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent", metavar="NAME|FILE", help="Repeat for several.  [default: all published]"
        ),
    ] = None,
    games: Games = defaults.PAPER_GAMES,
    repeats: Annotated[
        int, Option(help="Experiments for each agent and model.")
    ] = defaults.REPEATS,
    forks: Forks = False,
    models: Annotated[bool, Option(help="Also plant each rival model.")] = True,
    game: Rules = None,
    report: Page = None,
    seed: Seed = 0,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Check that fits get planted parameters and models back."""
    call("recover", **locals())


@app.command()
def ppo(
    out: Annotated[Path, Option(metavar="POLICY.safetensors", help="Where to save the policy.")],
    steps: Annotated[int, Option(help="Presses to train on.")] = defaults.PPO_STEPS,
    game: Rules = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train the paper's PPO sampler. Needs the ppo extra."""
    call("ppo", **locals())
