"""Arrays in, tables out: ridge sweeps and privilege statistics. Knows no model or task."""

from beliefprobe.probes.attention import Privilege, privilege
from beliefprobe.probes.decoding import Decoding, decode, sweep
from beliefprobe.probes.design import assign_folds

__all__ = ["Decoding", "Privilege", "assign_folds", "decode", "privilege", "sweep"]
