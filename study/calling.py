"""From a command's options to its function in `beliefprobe.study`, and on to the terminal."""

import atexit
import gc
import json
import os
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import typer

from beliefprobe import study
from beliefprobe.errors import InputError
from beliefprobe.study import terminal
from beliefprobe.study.crew import launched

_REASONING = ("budget", "effort", "temperature", "stages")


def call(
    name: str,
    *,
    as_json: bool,
    runs: Sequence[Path] = (),
    show: bool = False,
    **options: Any,
) -> None:
    # torch's objects live to the end, and searching them for garbage adds a second to any command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    given = {key: value for key, value in options.items() if value is not None}
    with _one_message(), redirect_stdout(sys.stderr):  # A library's prints must not spoil the JSON.
        if "game" in given:
            given["game"] = _game(given["game"])
        if how := {name: given.pop(name) for name in _REASONING if name in given}:
            if "reasoning" not in given:
                raise InputError(f"--{next(iter(how))} needs --reasoning think or steps.")
            given["reasoning"] = {"mode": given["reasoning"], **how}
        if launched():
            if name not in ("play", "run"):
                raise InputError(f"Only play and run share their work. Start {name} by itself.")
            given["distributed"] = True
        result = getattr(study, name)(*runs, **given)
    if result.get("rank"):  # The first process speaks for all.
        return
    print(
        json.dumps(result, allow_nan=False)
        if as_json
        else "\n".join(getattr(terminal, name)(result))
    )
    if show and "report" in result and not as_json and _has_screen():
        webbrowser.open(Path(result["report"]).resolve().as_uri())
    if result.get("ok") is False:
        raise typer.Exit(1)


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
        raise InputError(f"Write a setting as KEY=VALUE, not '{malformed[0]}'.")
    return Game.parse(dict(setting.split("=", 1) for setting in settings))


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]))
