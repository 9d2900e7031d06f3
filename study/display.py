"""Results in a notebook: as sentences, and as DataFrames."""

from collections.abc import Callable, Iterable
from functools import wraps
from html import escape
from typing import TYPE_CHECKING, Any

from beliefprobe.study import terminal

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


def shown(command: Callable[..., dict[str, Any]]) -> Callable[..., Result]:
    @wraps(command)
    def call(*arguments: Any, **options: Any) -> Result:
        result = Result(command(*arguments, **options))
        result.command = command.__name__
        return result

    call.__module__ = __package__  # where a pool of processes will look for it
    return call
