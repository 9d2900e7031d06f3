"""The command line, made from each command's options."""

import atexit
import gc
import inspect
import json
import os
import sys
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from inspect import Parameter
from pathlib import Path
from typing import Any

import typer
from typer import Argument, Option

from beliefprobe.errors import InputError
from beliefprobe.study import registry
from beliefprobe.study.options import Flag, Options
from beliefprobe.study.record.distributed import launched

_JSON = Option(False, "--json", help="Print one JSON object.")
_OPEN = Option(True, "--open/--no-open", help="Show the report, if there is a screen.")


def _command(options: type[Options]) -> Callable[..., None]:
    def command(as_json: bool, show: bool = False, **values: Any) -> None:
        fields = options.model_fields
        given = {x: value for x, value in values.items() if value not in (None, fields[x].default)}
        _call(options, given, as_json=as_json, show=show)

    parameters = [
        _parameter(name, field, flag)
        for name, flag in options.flags().items()
        if (field := options.model_fields[name]).description
    ]
    if options.opens:
        parameters.append(Parameter("show", Parameter.KEYWORD_ONLY, default=_OPEN, annotation=bool))
    parameters.append(Parameter("as_json", Parameter.KEYWORD_ONLY, default=_JSON, annotation=bool))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _parameter(name: str, field: Any, flag: Flag) -> Parameter:
    default, kind = ... if field.is_required() else field.default, flag.reads or field.annotation
    if flag.name and not flag.name.startswith("-"):
        declared = Argument(default, help=field.description, metavar=flag.name)
    else:
        names = [flag.name] if flag.name else []
        declared = Option(default, *names, help=field.description, metavar=flag.metavar)
    annotation = str if kind is Any else kind
    return Parameter(name, Parameter.KEYWORD_ONLY, default=declared, annotation=annotation)


def _call(options: type[Options], given: dict[str, Any], *, as_json: bool, show: bool) -> None:
    # torch's objects live to the end, and searching them for garbage adds a second to any command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from beliefprobe.study.calling import function

    with _one_message(), redirect_stdout(sys.stderr):  # A library's prints must not spoil the JSON.
        if launched():
            if "distributed" not in options.model_fields:
                name = options.command
                raise InputError(
                    f"Only play, run and organism share their work. Start {name} by itself."
                )
            given["distributed"] = True
        result = function(options.command)(**given)
    if result.get("rank"):  # The first process speaks for all.
        return
    print(json.dumps(result, allow_nan=False) if as_json else result.text)
    if show and "report" in result and not as_json and _has_screen():
        webbrowser.open(Path(result["report"]).resolve().as_uri())
    if result.get("ok") is False:
        raise typer.Exit(1)


@contextmanager
def _one_message() -> Iterator[None]:
    """Any other error is not the user's mistake, and keeps its traceback."""
    try:
        yield
    except (InputError, OSError, FloatingPointError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from error
    except KeyboardInterrupt:
        print("Stopped. A run keeps what was finished; the same command goes on.", file=sys.stderr)
        raise


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]))


app = typer.Typer(
    help="Find where a language model keeps its beliefs while it plays an evidence-gathering game.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name, _options in registry.commands().items():
    if _options.__doc__:  # Without help, only Python has the command.
        app.command(_name, help=_options.__doc__)(_command(_options))
