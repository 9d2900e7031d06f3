"""The commands that ask what a position is worth."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from beliefprobe.study import defaults
from beliefprobe.study.calling import call
from beliefprobe.study.options import (
    Chat,
    Device,
    Dtype,
    Json,
    Model,
    Open,
    Reseed,
    Rules,
    Seed,
    Trust,
    Wording,
)

app = typer.Typer()


@app.command()
def anchor(
    model: Model,
    out: Annotated[
        Path | None, Option(help="The run folder.  [default: runs/MODEL-anchor]")
    ] = None,
    items: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own, as CSV or TOML.  [default: 24 built in]"),
    ] = None,
    anchors: Annotated[
        str, Option(help="calibrated to the model's own estimates, or as given in the items.")
    ] = "calibrated",
    comparison: Annotated[bool, Option(help="Ask whether the truth is more or less.")] = True,
    designs: Annotated[
        list[str] | None,
        Option(
            "--design", help="positions, and also distance, background or load.  [default: all]"
        ),
    ] = None,
    sentences: Annotated[int, Option(help="Positions in the context.")] = defaults.SENTENCES,
    rotations: Annotated[int, Option(help="Sets of fillers for each item.")] = 1,
    candidates: Annotated[
        int, Option(help="Replies from which an item's candidates are taken.")
    ] = defaults.CANDIDATES,
    samples: Annotated[int, Option(help="Replies to each text, as a check.")] = defaults.SAMPLES,
    localise: Annotated[bool, Option(help="Also probe, patch and knock out the anchor.")] = True,
    position: Annotated[
        int | None, Option(help="Where to localise.  [default: the middle]")
    ] = None,
    windows: Annotated[int, Option(help="Windows of layers to knock out.")] = defaults.WINDOWS,
    heads: Annotated[int, Option(help="Single heads to knock out.")] = defaults.HEADS,
    scale: Annotated[float | None, Option(help="Turns the privilege ratio into a d.")] = None,
    prompt: Annotated[str, Option(metavar="NAME|FILE", help="Or a TOML file.")] = "standard",
    chat: Chat = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    trust_remote_code: Trust = False,
    seed: Seed = 0,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Measure how an irrelevant number moves estimates, by its position."""
    call("anchor", **locals())


@app.command()
def order(
    model: Model,
    out: Annotated[Path | None, Option(help="The run folder.  [default: runs/MODEL-order]")] = None,
    lists: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Your own.  [default: games' evidence]")
    ] = None,
    games: Annotated[int | None, Option(help=f"[default: {defaults.ORDER_GAMES}]")] = None,
    rounds: Annotated[int | None, Option(help=f"[default: {defaults.ORDER_ROUNDS}]")] = None,
    method: Annotated[
        str, Option(help="exact (up to 7 items), monte-carlo, or auto: exact up to 5.")
    ] = "auto",
    tolerance: Annotated[
        float, Option(help="The standard error that Monte Carlo leaves in a probability.")
    ] = defaults.TOLERANCE,
    game: Rules = None,
    prompt: Wording = None,
    chat: Chat = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    trust_remote_code: Trust = False,
    seed: Seed = 0,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Measure what reordering a list does, and average it away."""
    call("order", **locals())


@app.command()
def privilege(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="A run of games or anchors.")
    ] = None,
    texts: Annotated[
        list[Path] | None, Option("--text", metavar="FILE", help="Any text, in place of a run.")
    ] = None,
    model: Annotated[str | None, Option(help="For texts: a hub name, or a model folder.")] = None,
    out: Annotated[Path | None, Option(help="For texts.  [default: runs/MODEL-text]")] = None,
    device: Annotated[str | None, Option(help="For texts.  [default: auto]")] = None,
    dtype: Annotated[str | None, Option(help="For texts.  [default: auto]")] = None,
    trust_remote_code: Annotated[
        bool | None, Option("--trust-remote-code", help="Run the model's own Python code.")
    ] = None,
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Measure attention privilege, beside its uniform null."""
    call("privilege", **locals())
