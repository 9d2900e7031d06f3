"""Results in a notebook: as sentences, and as DataFrames."""

from collections.abc import Callable, Iterable
from functools import wraps
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefprobe.study import terminal
from beliefprobe.study.progress import say
from beliefprobe.study.results import REPORT, outdated_reports

if TYPE_CHECKING:
    import pandas as pd


class Result(dict[str, Any]):
    """A command's JSON. A notebook shows it as the command would print it."""

    command: str

    @property
    def tables(self) -> "dict[str, pd.DataFrame]":
        """Each of its entries that is a list of rows, or rows by name."""
        import pandas as pd

        found = {}
        for key, value in self.items():
            rows = list(value.values()) if isinstance(value, dict) else value
            if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
                names = list(value) if isinstance(value, dict) else range(len(rows))
                found[key] = pd.json_normalize(rows).set_axis(names)
        return found

    def _lines(self) -> Iterable[str]:
        return getattr(terminal, self.command)(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text("\n".join(self._lines()))

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(chr(10).join(self._lines()))}</pre>'


def rewrite_reports(folders: Iterable[Path]) -> None:
    """Once, when a command ends, for each report that it outdated and did not write itself."""
    for folder in folders:
        if not (folder / REPORT).exists():
            from beliefprobe.study.page import report

            try:
                report(folder)
            except (ValueError, OSError) as error:  # The command's own result must not be lost.
                say(f"The report of {folder} could not be written again: {error}")


def shown(command: Callable[..., dict[str, Any]]) -> Callable[..., Result]:
    """Every command is called through this, from Python and from the command line."""

    @wraps(command)
    def call(*arguments: Any, **options: Any) -> Result:
        with outdated_reports() as folders:
            result = Result(command(*arguments, **options))
        rewrite_reports(folders)
        result.command = command.__name__
        return result

    call.__module__ = __package__  # where a pool of processes will look for it
    return call
