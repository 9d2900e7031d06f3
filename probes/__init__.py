"""Arrays in, tables out: ridge sweeps, kernels and privilege. Knows no model or task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from beliefprobe.probes.decoding import decode, sweep
from beliefprobe.probes.design import assign_folds
from beliefprobe.probes.encoding import Encoded, Encoder
from beliefprobe.probes.generalisation import Sample, learning_curve, transfer, twin_slope
from beliefprobe.probes.inputs import from_cache
from beliefprobe.probes.kernels import Kernel
from beliefprobe.probes.received import Privilege, privilege
from beliefprobe.probes.tabulation import Decoding

if TYPE_CHECKING:
    from beliefprobe.probes.estimators import Classifier, Probe, load

__all__ = [
    "Classifier",
    "Decoding",
    "Encoded",
    "Encoder",
    "Kernel",
    "Privilege",
    "Probe",
    "Sample",
    "assign_folds",
    "decode",
    "from_cache",
    "learning_curve",
    "load",
    "privilege",
    "sweep",
    "transfer",
    "twin_slope",
]


def __getattr__(name: str) -> Any:
    """The estimators wait until they are used, as scikit-learn takes a second to import."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.estimators"), name)
