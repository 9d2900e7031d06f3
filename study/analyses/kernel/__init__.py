"""The weight of each earlier round: in the answer, in one layer, and from attention."""

from typing import Any

from beliefprobe.study.options import AnalysisOptions, AtLayer, Flipping, Reloading, free


class KernelOptions(AnalysisOptions, AtLayer, Flipping, Reloading):
    """Weigh each round in the answer, in a layer, and by attention."""

    command = "kernel"
    figure: Any = free(None, "Also draw the kernels, as .svg, .pdf or .png.", metavar="FILE")
