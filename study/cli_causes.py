"""The commands that edit a run's model."""

from typing import Annotated

import typer
from typer import Option

from beliefprobe.study import defaults
from beliefprobe.study.calling import call
from beliefprobe.study.options import (
    Batch,
    Device,
    Folder,
    Free,
    Json,
    Layer,
    Moved,
    NewGames,
    Reseed,
    Trust,
    Window,
)

app = typer.Typer()


@app.command()
def patch(
    run: Folder,
    layers: Window = None,
    sites: Annotated[
        list[str] | None,
        Option("--site", help="outcome, decision, answer or span.  [default: all]"),
    ] = None,
    pairs: Annotated[int, Option(help="At most this many pairs of games.")] = defaults.PAIRS,
    lag: Annotated[int, Option(help="Ask from 0 to this many rounds later.")] = defaults.LAG,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Patch layers, sites and rounds from counterfactual games."""
    call("patch", **locals())


@app.command()
def steer(
    run: Folder,
    toward: Annotated[str, Option(help="A button, or probabilities such as .7,.1,.1,.1.")] = "A",
    doses: Annotated[
        list[float] | None, Option("--dose", help="In SDs of h.  [default: -2, -1, 1, 2]")
    ] = None,
    site: Annotated[str, Option(help="decision, outcome or answer.")] = "answer",
    layer: Layer = None,
    games: NewGames = defaults.NEW_GAMES,
    free: Free = False,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Steer toward a belief, beside random directions, and refit."""
    call("steer", **locals())


@app.command()
def erase(
    run: Folder,
    layers: Window = None,
    sites: Annotated[
        list[str] | None, Option("--site", help="decision, outcome or answer.  [default: all]")
    ] = None,
    games: NewGames = defaults.NEW_GAMES,
    free: Free = False,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Erase h with LEACE, beside random erasure, and refit."""
    call("erase", **locals())


@app.command()
def knockout(
    run: Folder,
    round: Annotated[int, Option(help="1 is the first; -1 is each token's last.")] = 1,
    control_round: Annotated[int | None, Option(help="[default: two rounds further in]")] = None,
    layers: Window = None,
    heads: Annotated[list[int] | None, Option("--head", help="[default: all]")] = None,
    games: NewGames = defaults.NEW_GAMES,
    free: Free = False,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Block attention to a round, beside another round, and refit."""
    call("knockout", **locals())
