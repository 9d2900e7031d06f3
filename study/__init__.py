"""Every command as a function that returns its JSON, and `Run` to read what they stored."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beliefprobe.study.analyses import fit, privilege, probe
    from beliefprobe.study.folder import Run
    from beliefprobe.study.page import report
    from beliefprobe.study.pipeline import run
    from beliefprobe.study.recording import play

__all__ = ["Run", "fit", "play", "privilege", "probe", "report", "run"]

_HOMES = {
    "Run": "folder",
    "fit": "analyses",
    "play": "recording",
    "privilege": "analyses",
    "probe": "analyses",
    "report": "page",
    "run": "pipeline",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` waits for no library."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
