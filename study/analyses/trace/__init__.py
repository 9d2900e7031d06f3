"""The belief and the forked answer at each stage of a run's reasoning."""

from beliefprobe.study.options import AnalysisOptions, Several, Solving, free


class TraceOptions(AnalysisOptions, Solving):
    """Follow the belief and the forked answer through the reasoning."""

    command, opens = "trace", True
    sites: Several[str] = free(["answer"], "decision or answer.", "--site")
