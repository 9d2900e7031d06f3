"""Whether agents blend their bias with the evidence, or switch between the two."""

from typing import Any

from beliefprobe.study.analyses.fit import SourceOptions
from beliefprobe.study.options import Solving, flag, free


class SwitchingOptions(SourceOptions, Solving):
    """Ask whether an agent blends bias and evidence, or switches."""

    command = "switching"
    source: Any = free(
        ..., "As for `fit`; or tables of motion estimates.", "RUN_OR_TABLE...", reads=list[str]
    )
    habit: bool = flag(False, "Let both states also repeat or avoid their own presses.", "--habit")
    probe: bool | None = flag(None, "Probe a run by state.  [default: if it switches]")
    out: Any = free(None, "Write each trial's posterior: .csv or .parquet.", metavar="TABLE")
