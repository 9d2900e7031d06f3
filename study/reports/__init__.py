"""What some folders hold, as one self-contained HTML page."""

from typing import Any

from beliefprobe.study.options import Reseeded, flag


class ReportOptions(Reseeded):
    """Write one self-contained HTML page."""

    command, positional, opens = "report", ("*runs",), True
    runs: list[Any] = flag(..., "One run folder or several.", "RUN...", reads=list[str])
    out: Any = flag(None, "The page.  [default: RUN/report.html]", metavar="PAGE.html")
    figure: Any = flag(None, "Also draw the kernels, as .svg, .pdf or .png.", metavar="FILE")
    figures: Any = flag(None, "Also write every figure, and its data as CSV.", metavar="FOLDER")
    format: str = flag("svg", "Of those figures: svg or pdf.")
