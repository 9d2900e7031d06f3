"""Every command by its name: those in our folders, and the analyses of installed packages.

A folder's `__init__.py` declares the options of its commands, and the command NAME is the class in
NAME.py beside it. Only the former is imported until the command is called.
"""

import warnings
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study.common.choosing import one_of
from beliefprobe.study.options import Options

GROUP = "beliefprobe.analyses"  # of entry points, each of which names a subclass of `Analysis`
_FOLDERS = ("pipeline", "record", "analyses.*", "reports", "sweeps", "sweeps.series", "tools")
_ANALYSES = Path(__file__).with_name("analyses")
_FIRST = ("fit", "probe", "kernel", "patch")  # in the help, the methods and a sweep's results
_RESERVED = ("shards", "earlier", "interventions")  # A run has folders of these names.


@cache
def _ours() -> dict[str, type[Options]]:
    folders = [*_FIRST, *(found.name for found in iter_modules([str(_ANALYSES)]))]
    names = dict.fromkeys(x.replace("*", folder) for x in _FOLDERS for folder in folders)
    modules = [import_module(f"{__package__}.{name}") for name in names]
    return {
        x.command: x
        for module in modules
        for x in _subclasses(module, Options)
        if hasattr(x, "command")
    }


@cache
def _installed() -> dict[str, Any]:
    """A broken one is named and left out, as it must not keep the other commands from running."""
    found: dict[str, Any] = {}
    for entry in entry_points(group=GROUP):
        try:
            analysis = entry.load()
            if (name := analysis.Options.command) != entry.name:
                raise InputError(f"its entry point must have the name of its command, {name}")
            if not name.isidentifier() or name in (*_ours(), *found, *_RESERVED):
                raise InputError(f"'{name}' is taken, or is not a name such as my_analysis")
            found[name] = analysis
        except Exception as error:
            warnings.warn(f"The analysis {entry.value} is left out: {error}.", stacklevel=1)
    return found


def commands() -> dict[str, type[Options]]:
    """Each command's options."""
    return _ours() | {name: analysis.Options for name, analysis in _installed().items()}


def has(name: str) -> bool:
    """It loads no installed package to say no: Python asks this of every submodule's name."""
    return name in _ours() or name in entry_points(group=GROUP).names


def command(name: str) -> Any:
    """The `Command` of that name."""
    if name not in _ours():
        return _installed()[one_of("command", name, list(commands()))]()
    options = _ours()[name]
    module = import_module(f"{options.__module__}.{name}")
    return next(x for x in _subclasses(module, object) if getattr(x, "Options", 0) is options)()


def analysis_commands() -> list[Any]:
    """Those that the folder analyses/ and installed packages hold."""
    ours = [name for name, x in _ours().items() if ".analyses." in x.__module__]
    return [command(name) for name in (*ours, *_installed())]


def _subclasses(module: Any, base: type) -> list[Any]:
    """Those that the module itself defines."""
    classes = [x for x in vars(module).values() if isinstance(x, type) and issubclass(x, base)]
    return [x for x in classes if x.__module__ == module.__name__]
