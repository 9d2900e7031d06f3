"""The commands that check a model, and that ask what its reasoning does."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from beliefprobe.study.calling import call
from beliefprobe.study.options import (
    Chat,
    Device,
    Dtype,
    Folder,
    Json,
    Model,
    Open,
    Reseed,
    Rules,
    Seed,
    Solver,
    Trust,
    Wording,
)

app = typer.Typer()


@app.command()
def check(
    model: Model,
    prompt: Wording = None,
    chat: Chat = None,
    game: Rules = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    trust_remote_code: Trust = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compare our numbers with plain transformers, on this model."""
    call("check", **locals())


@app.command()
def trace(
    run: Folder,
    sites: Annotated[
        list[str] | None, Option("--site", help="decision or answer.  [default: answer]")
    ] = None,
    device: Solver = "auto",
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Follow the belief and the forked answer through the reasoning."""
    call("trace", **locals())


@app.command()
def compare(
    base: Annotated[Path, Argument(metavar="BASE", help="A run, such as one without reasoning.")],
    other: Annotated[Path, Argument(metavar="OTHER", help="Another run of the same games.")],
    device: Solver = "auto",
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Measure the shift between two runs: in fit, kernels and layers."""
    call("compare", **locals())
