"""The command line, and the commands that make and analyse a run."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from beliefprobe.study import (
    cli_agents,
    cli_causes,
    cli_models,
    cli_positions,
    cli_studies,
    defaults,
)
from beliefprobe.study.calling import call
from beliefprobe.study.options import (
    Attention,
    Batch,
    Budget,
    Chat,
    Device,
    Drawing,
    Dtype,
    Effort,
    Flips,
    Folder,
    Forks,
    Hooks,
    Json,
    Kept,
    Layer,
    Mode,
    Model,
    Moved,
    Open,
    Out,
    Page,
    Played,
    Replay,
    Reseed,
    Rules,
    Seed,
    Sites,
    Solver,
    Stages,
    Temperature,
    Trust,
    Wording,
)

app = typer.Typer(
    help="Find where a language model keeps its beliefs while it plays an evidence-gathering game.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(cli_studies.app)
app.add_typer(cli_causes.app)
app.add_typer(cli_models.app)
app.add_typer(cli_positions.app)
app.add_typer(cli_agents.app)


@app.command()
def run(
    model: Model,
    out: Out = None,
    games: Played = None,
    forks: Forks = True,
    replay: Replay = None,
    hooks: Hooks = None,
    layers: Kept = None,
    sites: Sites = None,
    attention: Attention = True,
    prompt: Wording = None,
    chat: Chat = None,
    reasoning: Mode = None,
    budget: Budget = None,
    effort: Effort = None,
    temperature: Temperature = None,
    stages: Stages = None,
    game: Rules = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    controls: Annotated[
        bool, Option(help="Record the controls, which the kernels and upper rungs need.")
    ] = True,
    flips: Flips = defaults.FLIPS,
    seed: Seed = 0,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Play, fit, probe beside the controls, and report."""
    call("run", **locals())


@app.command()
def play(
    model: Model,
    out: Out = None,
    games: Played = None,
    forks: Forks = True,
    replay: Replay = None,
    hooks: Hooks = None,
    layers: Kept = None,
    sites: Sites = None,
    attention: Attention = True,
    prompt: Wording = None,
    chat: Chat = None,
    reasoning: Mode = None,
    budget: Budget = None,
    effort: Effort = None,
    temperature: Temperature = None,
    stages: Stages = None,
    game: Rules = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Play games and store their activations. Repeat to resume, or to add games."""
    call("play", **locals())


@app.command()
def fit(
    source: Annotated[
        list[Path],
        Argument(
            metavar="RUN_OR_TABLE...", help="Runs, games tables, JSON logs, or folders of them."
        ),
    ],
    game: Rules = None,
    floor: Annotated[
        float | None, Option(help="Nats per answer that the evidence must gain.  [default: 0.005]")
    ] = None,
    example: Annotated[
        str | None,
        Option(metavar="GAME", help="The game to show round by round.  [default: a longest]"),
    ] = None,
    report: Page = None,
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Fit the cognitive model and its rivals to each agent."""
    call("fit", **locals())


@app.command()
def switching(
    source: Annotated[
        list[Path],
        Argument(metavar="RUN_OR_TABLE...", help="As for `fit`; or tables of motion estimates."),
    ],
    game: Rules = None,
    habit: Annotated[
        bool, Option("--habit", help="Let both states also repeat or avoid their own presses.")
    ] = False,
    probe: Annotated[
        bool | None,
        Option("--probe/--no-probe", help="Probe a run by state.  [default: if it switches]"),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="TABLE", help="Write each trial's posterior: .csv or .parquet.")
    ] = None,
    report: Page = None,
    device: Solver = "auto",
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Ask whether an agent blends bias and evidence, or switches."""
    call("switching", **locals())


@app.command()
def controls(
    run: Folder,
    only: Annotated[
        list[str] | None,
        Option(help="flips, twins, irrelevant, untrained or attention.  [default: all]"),
    ] = None,
    flips: Flips = defaults.FLIPS,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Annotated[int | None, Option(help="Only the run's own will do.")] = None,
    as_json: Json = False,
) -> None:
    """Record counterfactual games, control networks and attention's forms."""
    call("controls", **locals())


@app.command()
def probe(
    run: Folder,
    sites: Annotated[
        list[str] | None, Option("--site", help="decision, outcome or answer.  [default: all]")
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target", help="h, p, logp, pbar, dh, policy, entropy or map.  [default: h, p, map]"
        ),
    ] = None,
    hook: Annotated[
        str, Option(help="resid_post; or attn_out, mlp_out or z, if the run stored them.")
    ] = "resid_post",
    save: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save each best layer's probe there.")
    ] = None,
    device: Solver = "auto",
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Probe every layer for the latents, beside the baselines."""
    call("probe", **locals())


@app.command()
def kernel(
    run: Folder,
    layer: Layer = None,
    flips: Flips = defaults.FLIPS,
    figure: Drawing = None,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Weigh each round in the answer, in a layer, and by attention."""
    call("kernel", **locals())


@app.command()
def transfer(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="A run; then any of it in other wordings.")
    ],
    across: Annotated[
        list[str] | None, Option(help="layers, rounds, sites or wordings.  [default: all]")
    ] = None,
    site: Annotated[str, Option(help="decision, outcome or answer.")] = "answer",
    target: Annotated[str, Option(help="As for `probe`.")] = "h",
    layer: Layer = None,
    device: Solver = "auto",
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Test probes in other layers, rounds, sites and wordings."""
    call("transfer", **locals())
