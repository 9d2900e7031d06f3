"""Every command as a function that returns its JSON, and the readers of what they stored."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from beliefprobe.study import registry
from beliefprobe.study.options import AnalysisOptions as AnalysisOptions
from beliefprobe.study.options import flag as flag

if TYPE_CHECKING:
    from beliefprobe.study.analysis import Analysis as Analysis
    from beliefprobe.study.analysis import Result as Result
    from beliefprobe.study.notebook import Run as Run
    from beliefprobe.study.store.experiment import Experiment as Experiment

_HOMES = {
    "Analysis": "analysis",
    "Chart": "pages.figures",
    "Experiment": "store.experiment",
    "Picture": "pages.gallery",
    "Result": "analysis",
    "Run": "notebook",
    "ensure": "analysis",
    "pairs_to_lens": "tools.transformer_lens",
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
    return sorted(["AnalysisOptions", "flag", *_HOMES, *registry.commands()])
