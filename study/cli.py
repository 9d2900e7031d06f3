"""The command line: options in, one function of `beliefprobe.study`, and its result out."""

import json
import os
import sys
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from beliefprobe import study
from beliefprobe.study import defaults, sentences

app = typer.Typer(
    help="Find where a language model keeps its beliefs while it plays an evidence-gathering game.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[str, Argument(help="A Hugging Face hub name, or a model folder.")]
Folder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path | None, Option(help="The run folder.  [default: runs/MODEL]")]
Games = Annotated[int, Option(help="How many games to play.")]
Forks = Annotated[bool, Option(help="Also ask the final question after every round, on a fork.")]
Wording = Annotated[
    str | None, Option(metavar="NAME|FILE", help="standard, machines, urns, or a TOML file.")
]
Chat = Annotated[
    bool | None,
    Option("--chat/--no-chat", help="Use the chat template.  [default: if there is one]"),
]
Rules = Annotated[
    list[str] | None,
    Option("--setting", metavar="KEY=VALUE", help="A game setting, such as max_rounds=10."),
]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Dtype = Annotated[str, Option(help="auto, float32, bfloat16 or float16.")]
Batch = Annotated[
    int | None, Option(help="Games in play at once.  [default: by device and memory]")
]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run the model's own Python code.")]
Seed = Annotated[int, Option(min=0, help="Seeds the games and the analyses.")]
Reseed = Annotated[
    int | None, Option(min=0, help="Seeds folds and resamples.  [default: the run's]")
]
Open = Annotated[bool, Option("--open/--no-open", help="Show the report, if there is a screen.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


@app.command()
def run(
    model: Model,
    out: Out = None,
    games: Games = defaults.GAMES,
    forks: Forks = True,
    prompt: Wording = None,
    chat: Chat = None,
    game: Rules = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    batch_size: Batch = None,
    trust_remote_code: Trust = False,
    seed: Seed = 0,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Play, fit, probe, measure privilege, and report."""
    _call("run", _run_lines, **locals())


@app.command()
def play(
    model: Model,
    out: Out = None,
    games: Games = defaults.GAMES,
    forks: Forks = True,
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
    _call("play", _play_lines, **locals())


@app.command()
def fit(
    source: Annotated[Path, Argument(metavar="RUN_OR_TABLE", help="A run, CSV or Parquet file.")],
    game: Rules = None,
    floor: Annotated[
        float | None, Option(help="Nats per answer that the evidence must gain.  [default: 0.005]")
    ] = None,
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Fit the cognitive model to each agent."""
    _call("fit", _fit_lines, **locals())


@app.command()
def probe(
    run: Folder,
    sites: Annotated[
        list[str] | None, Option("--site", help="decision, outcome or answer.  [default: all]")
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target", help="h, p, logp, pbar, dh, policy, entropy or map.  [default: h and p]"
        ),
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    seed: Reseed = None,
    as_json: Json = False,
) -> None:
    """Probe every layer for the latents, beside the baselines."""
    _call("probe", lambda result: map(sentences.describe_probe, result["best"]), **locals())


@app.command()
def privilege(run: Folder, seed: Reseed = None, as_json: Json = False) -> None:
    """Measure attention privilege, beside its uniform null."""
    _call(
        "privilege",
        lambda result: iter([sentences.describe_privilege(result["shares"])]),
        **locals(),
    )


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="One run folder or several.")],
    out: Annotated[Path | None, Option(help="The page.  [default: RUN/report.html]")] = None,
    seed: Reseed = None,
    show: Open = True,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page."""
    _call("report", _report_lines, *runs, out=out, seed=seed, show=show, as_json=as_json)


def _call(
    name: str,
    lines: Callable[[dict[str, Any]], Iterator[str]],
    *arguments: Any,
    as_json: bool,
    show: bool = False,
    **options: Any,
) -> None:
    given = {key: value for key, value in options.items() if value is not None}
    with _one_message(), redirect_stdout(sys.stderr):  # A library's prints must not spoil the JSON.
        if "game" in given:
            given["game"] = _game(given["game"])
        result = getattr(study, name)(*arguments, **given)
    print(json.dumps(result, allow_nan=False) if as_json else "\n".join(lines(result)))
    if show and not as_json and _has_screen():
        webbrowser.open(Path(result["report"]).resolve().as_uri())


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from error
    except KeyboardInterrupt:
        print("Stopped. What was finished is stored; the same command goes on.", file=sys.stderr)
        raise


def _game(settings: list[str]) -> Any:
    from beliefprobe.tasks import Game

    if malformed := [setting for setting in settings if "=" not in setting]:
        raise ValueError(f"Write a setting as KEY=VALUE, not '{malformed[0]}'.")
    return Game.parse(dict(setting.split("=", 1) for setting in settings))


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]))


def _run_lines(result: dict[str, Any]) -> Iterator[str]:
    for name, verdict in result["claims"].items():
        yield f"{name}: {verdict}. {result['findings'][name]}"
    yield from _report_lines(result)


def _play_lines(result: dict[str, Any]) -> Iterator[str]:
    yield (
        "{run} holds {games} games. Played {new_games} of them now: {tokens:,} tokens in "
        "{seconds:.1f} s, in {dtype} on {device}."
    ).format(**result)


def _fit_lines(result: dict[str, Any]) -> Iterator[str]:
    for name, agent in result["agents"].items():
        yield f"{name} (fitted to {agent['fitted_to']})"
        for describe in (
            sentences.describe_play,
            sentences.describe_memory,
            sentences.describe_weights,
        ):
            yield f"  {describe(agent)}"


def _report_lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"Report: {result['report']}"
