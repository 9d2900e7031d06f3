"""The command line: options in, one function of `beliefprobe.study`, and its result out."""

import json
import os
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from beliefprobe import study
from beliefprobe.study import defaults, terminal
from beliefprobe.study.options import (
    Batch,
    Chat,
    Device,
    Drawing,
    Dtype,
    Flips,
    Folder,
    Forks,
    Free,
    Games,
    Hooks,
    Json,
    Layer,
    Model,
    Moved,
    NewGames,
    Open,
    Out,
    Page,
    Played,
    Replay,
    Reseed,
    Rules,
    Seed,
    Solver,
    Trust,
    Unused,
    Window,
    Wording,
)

app = typer.Typer(
    help="Find where a language model keeps its beliefs while it plays an evidence-gathering game.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    model: Model,
    out: Out = None,
    games: Played = None,
    forks: Forks = True,
    replay: Replay = None,
    hooks: Hooks = None,
    prompt: Wording = None,
    chat: Chat = None,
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
    _call("run", **locals())


@app.command()
def play(
    model: Model,
    out: Out = None,
    games: Played = None,
    forks: Forks = True,
    replay: Replay = None,
    hooks: Hooks = None,
    prompt: Wording = None,
    chat: Chat = None,
    game: Rules = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Play games and store their activations. Repeat to resume."""
    _call("play", **locals())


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
    _call("fit", **locals())


@app.command()
def controls(
    run: Folder,
    only: Annotated[
        list[str] | None, Option(help="flips, twins, irrelevant or untrained.  [default: all]")
    ] = None,
    flips: Flips = defaults.FLIPS,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Annotated[int | None, Option(help="Only the run's own will do.")] = None,
    as_json: Json = False,
) -> None:
    """Record flipped and reordered games, and two control networks."""
    _call("controls", **locals())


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
    _call("probe", **locals())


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
    _call("kernel", **locals())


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
    _call("transfer", **locals())


@app.command()
def patch(
    run: Folder,
    layers: Window = None,
    sites: Annotated[
        list[str] | None,
        Option("--site", help="outcome, decision, answer or span.  [default: all]"),
    ] = None,
    pairs: Annotated[int, Option(help="At most this many pairs of games.")] = defaults.PAIRS,
    lag: Annotated[int, Option(help="Rounds from the changed one to the answer.")] = 1,
    model: Moved = None,
    device: Device = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Patch layers, sites and rounds from counterfactual games."""
    _call("patch", **locals())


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
    _call("steer", **locals())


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
    _call("erase", **locals())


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
    _call("knockout", **locals())


@app.command()
def privilege(run: Folder, seed: Reseed = None, as_json: Json = False) -> None:
    """Measure attention privilege, beside its uniform null."""
    _call("privilege", **locals())


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="One run folder or several.")],
    out: Annotated[Path | None, Option(help="The page.  [default: RUN/report.html]")] = None,
    figure: Drawing = None,
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page."""
    _call("report", **locals())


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
    _call("organism", **locals())


@app.command()
def optimal(game: Rules = None, seed: Unused = 0, as_json: Json = False) -> None:
    """Compute the best possible success, exactly."""
    _call("optimal", **locals())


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
    _call("simulate", **locals())


@app.command()
def agents(seed: Unused = 0, as_json: Json = False) -> None:
    """List the agents that `simulate` knows by name."""
    _call("agents", **locals())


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
    _call("recover", **locals())


@app.command()
def ppo(
    out: Annotated[Path, Option(metavar="POLICY.safetensors", help="Where to save the policy.")],
    steps: Annotated[int, Option(help="Presses to train on.")] = defaults.PPO_STEPS,
    game: Rules = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train the paper's PPO sampler. Needs the ppo extra."""
    _call("ppo", **locals())


def _call(
    name: str,
    *,
    as_json: bool,
    runs: Sequence[Path] = (),
    show: bool = False,
    **options: Any,
) -> None:
    given = {key: value for key, value in options.items() if value is not None}
    with _one_message(), redirect_stdout(sys.stderr):  # A library's prints must not spoil the JSON.
        if "game" in given:
            given["game"] = _game(given["game"])
        result = getattr(study, name)(*runs, **given)
    print(
        json.dumps(result, allow_nan=False)
        if as_json
        else "\n".join(getattr(terminal, name)(result))
    )
    if show and "report" in result and not as_json and _has_screen():
        webbrowser.open(Path(result["report"]).resolve().as_uri())


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from error
    except KeyboardInterrupt:
        print("Stopped. A run keeps what was finished; the same command goes on.", file=sys.stderr)
        raise


def _game(settings: list[str]) -> Any:
    from beliefprobe.tasks import Game

    if malformed := [setting for setting in settings if "=" not in setting]:
        raise ValueError(f"Write a setting as KEY=VALUE, not '{malformed[0]}'.")
    return Game.parse(dict(setting.split("=", 1) for setting in settings))


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]))
