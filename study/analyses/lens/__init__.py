"""What would the model answer, if it stopped at each layer?"""

from beliefprobe.study.options import AnalysisOptions, Reloading


class LensOptions(AnalysisOptions, Reloading):
    """Read each layer through the model's own head: the logit lens."""

    command = "lens"
