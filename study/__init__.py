"""Every command as a function that returns its JSON, and `Run` to read what they stored."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beliefprobe.study.analyses import privilege, probe
    from beliefprobe.study.behaviour import fit, recover
    from beliefprobe.study.folder import Run
    from beliefprobe.study.page import report
    from beliefprobe.study.pipeline import run
    from beliefprobe.study.recording import play
    from beliefprobe.study.reference import agents, optimal, ppo, simulate

__all__ = [
    "Run",
    "agents",
    "fit",
    "optimal",
    "play",
    "ppo",
    "privilege",
    "probe",
    "recover",
    "report",
    "run",
    "simulate",
]

_HOMES = {
    "Run": "folder",
    "agents": "reference",
    "fit": "behaviour",
    "optimal": "reference",
    "play": "recording",
    "ppo": "reference",
    "privilege": "analyses",
    "probe": "analyses",
    "recover": "behaviour",
    "report": "page",
    "run": "pipeline",
    "simulate": "reference",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` waits for no library."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
