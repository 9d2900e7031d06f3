"""The commands for many runs: making them, and putting them on one page."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from beliefprobe.study.calling import call
from beliefprobe.study.options import Drawing, Json, Open, Reseed, Trust

app = typer.Typer()


@app.command()
def sweep(
    study: Annotated[Path, Argument(metavar="STUDY.toml", help="The grid of jobs.")],
    out: Annotated[
        Path | None, Option(help="[default: the file's, or runs/STUDY beside it]")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the jobs with their tokens, memory and disk.")
    ] = False,
    collect: Annotated[bool, Option("--collect", help="Only gather what is finished.")] = False,
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs, as an array.")] = False,
    wait: Annotated[bool, Option(help="With --slurm, stay until they have ended.")] = True,
    trust_remote_code: Trust = False,
    seed: Annotated[int | None, Option(min=0, help="Do only this seed's jobs.")] = None,
    as_json: Json = False,
) -> None:
    """Run a grid of models, prompts, settings and seeds."""
    call("sweep", **locals())


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="One run folder or several.")],
    out: Annotated[Path | None, Option(help="The page.  [default: RUN/report.html]")] = None,
    figure: Drawing = None,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write every figure, and its data as CSV.")
    ] = None,
    format: Annotated[str, Option(help="Of those figures: svg or pdf.")] = "svg",
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page."""
    call("report", **locals())
