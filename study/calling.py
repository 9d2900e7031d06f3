"""Each command as a Python function. The command line calls the same functions."""

import inspect
from collections.abc import Callable
from functools import cache
from html import escape
from inspect import Parameter
from pathlib import Path
from typing import Any

import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study import registry
from beliefprobe.study.common.progress import say
from beliefprobe.study.options import Options
from beliefprobe.study.store.earlier import REPORT, reports_due


class Printed(dict[str, Any]):
    """A command's JSON. A notebook shows it as the command would print it."""

    command: str

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each of its entries that is a list of rows, or rows by name."""
        found = {}
        for key, value in self.items():
            rows = list(value.values()) if isinstance(value, dict) else value
            if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
                names = list(value) if isinstance(value, dict) else range(len(rows))
                found[key] = pd.json_normalize(rows).set_axis(names)
        return found

    @property
    def text(self) -> str:
        sentences = registry.command(self.command).lines(dict(self))
        files = [x for x in ("table", "transcripts", "figure", "figures", "report") if self.get(x)]
        return "\n".join([*sentences, *(f"{x.title()}: {self[x]}" for x in files)])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self.text)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(self.text)}</pre>'


@cache
def function(name: str) -> Callable[..., Printed]:
    command = registry.command(name)
    signature = _signature(command.Options)

    def call(*arguments: Any, **options: Any) -> Printed:
        given = signature.bind_partial(*arguments).arguments
        if twice := given.keys() & options.keys():
            raise TypeError(f"{name}() got two values for '{min(twice)}'.")
        with reports_due() as due:
            result = Printed(command.call(command.Options.parse(given | options)).dump())
        result.command = name
        written = [path for folder, asked in due.items() if (path := _report(folder, asked))]
        if len(written) == 1:
            result.setdefault("report", written[0])
        return result

    call.__name__ = call.__qualname__ = name
    call.__module__ = str(__package__)  # where a pool of processes will look for it
    call.__doc__ = _documentation(command)
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _report(folder: Path, asked: bool) -> str | None:
    """Once, as a command ends: for a folder whose report it asked for, or has outdated."""
    if asked:
        return function("report")(folder)["report"]
    if not (folder / REPORT).exists():
        rewrite_report(folder)
    return None


def rewrite_report(folder: Path) -> None:
    try:
        function("report")(folder)
    except (InputError, OSError) as error:  # The command's own result must not be lost.
        say(f"The report of {folder} could not be written again: {error}")


def _signature(options: type[Options]) -> inspect.Signature:
    kinds: dict[str, Any] = {
        x.lstrip("*"): Parameter.VAR_POSITIONAL if "*" in x else Parameter.POSITIONAL_OR_KEYWORD
        for x in options.positional
    }
    parameters = []
    for name in options.flags():
        field, kind = options.model_fields[name], kinds.get(name, Parameter.KEYWORD_ONLY)
        bare = field.is_required() or kind is Parameter.VAR_POSITIONAL
        parameters.append(Parameter(name, kind, default=Parameter.empty if bare else field.default))
    return inspect.Signature(parameters)


def _documentation(command: Any) -> str:
    fields = command.Options.model_fields
    helps = [
        f"{x}: {fields[x].description}" for x in command.Options.flags() if fields[x].description
    ]
    paragraphs = [command.Options.__doc__, type(command).__doc__, "\n".join(helps)]
    return "\n\n".join(inspect.cleandoc(x) for x in paragraphs if x)
