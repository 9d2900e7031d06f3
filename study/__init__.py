"""Every command as a function that returns its JSON, and the readers of what they stored."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beliefprobe.study.anchors import anchor
    from beliefprobe.study.attention import privilege
    from beliefprobe.study.behaviour import fit, recover
    from beliefprobe.study.checking import check
    from beliefprobe.study.control import controls
    from beliefprobe.study.folder import Run
    from beliefprobe.study.interventions import erase, intervene, knockout, steer
    from beliefprobe.study.kernels import kernel
    from beliefprobe.study.lens import to_lens
    from beliefprobe.study.orders import order
    from beliefprobe.study.organisms import organism
    from beliefprobe.study.page import pictures, report
    from beliefprobe.study.patches import patch
    from beliefprobe.study.pipeline import run
    from beliefprobe.study.probing import probe
    from beliefprobe.study.recording import play
    from beliefprobe.study.records import Experiment
    from beliefprobe.study.reference import agents, optimal, ppo, simulate
    from beliefprobe.study.shifts import compare
    from beliefprobe.study.strategies import switching
    from beliefprobe.study.sweeping import sweep
    from beliefprobe.study.tracing import trace
    from beliefprobe.study.transfers import transfer

__all__ = [
    "Experiment",
    "Run",
    "agents",
    "anchor",
    "check",
    "compare",
    "controls",
    "erase",
    "fit",
    "intervene",
    "kernel",
    "knockout",
    "optimal",
    "order",
    "organism",
    "patch",
    "pictures",
    "play",
    "ppo",
    "privilege",
    "probe",
    "recover",
    "report",
    "run",
    "simulate",
    "steer",
    "sweep",
    "switching",
    "to_lens",
    "trace",
    "transfer",
]

_HOMES = {
    "Experiment": "records",
    "Run": "folder",
    "agents": "reference",
    "anchor": "anchors",
    "check": "checking",
    "compare": "shifts",
    "controls": "control",
    "erase": "interventions",
    "fit": "behaviour",
    "intervene": "interventions",
    "kernel": "kernels",
    "knockout": "interventions",
    "optimal": "reference",
    "order": "orders",
    "organism": "organisms",
    "patch": "patches",
    "pictures": "page",
    "play": "recording",
    "ppo": "reference",
    "privilege": "attention",
    "probe": "probing",
    "recover": "behaviour",
    "report": "page",
    "run": "pipeline",
    "simulate": "reference",
    "steer": "interventions",
    "sweep": "sweeping",
    "switching": "strategies",
    "to_lens": "lens",
    "trace": "tracing",
    "transfer": "transfers",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` waits for no library."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beliefprobe.study import display, terminal

    found = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = display.shown(found) if hasattr(terminal, name) else found
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
