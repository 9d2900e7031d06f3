"""Does a probe that is fitted in one layer, round, site or wording work in another?"""

from typing import Any

from beliefprobe.study.options import AnalysisOptions, AtLayer, Several, Solving, flag, free


class TransferOptions(AnalysisOptions, AtLayer, Solving):
    """Test probes in other layers, rounds, sites and wordings."""

    command, positional = "transfer", ("run", "*others")
    others: list[Any] = free([], "The same model in other wordings.", "OTHER", reads=list[str])
    across: Several[str] | None = free(None, "layers, rounds, sites or wordings.  [default: all]")
    site: str | None = flag(None, "As for `probe`.  [default: that of the answer]")
    target: str = flag("h", "As for `probe`.")
