"""Every command as a function that returns its JSON, and the readers of what they stored."""

from importlib import import_module
from typing import Any

from beliefprobe.study import registry

_HOMES = {
    "Analysis": "analysis",
    "Experiment": "store.experiment",
    "Picture": "pages.gallery",
    "Result": "analysis",
    "Run": "notebook",
    "AnalysisOptions": "options",
    "ensure": "analysis",
    "flag": "options",
    "pictures": "notebook",
    "to_lens": "tools.transformer_lens",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` waits for no library."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "__all__":
        return __dir__()
    if not registry.has(name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.calling").function(name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, *registry.commands()])
