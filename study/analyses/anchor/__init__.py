"""How far an irrelevant number moves an estimate, from where, and through which layers."""

from typing import Any

from beliefprobe.study.options import ModelOptions, Several, flag, free


class AnchorOptions(ModelOptions):
    """Measure how an irrelevant number moves estimates, by its position."""

    command, opens = "anchor", True
    out: Any = free(None, "The run folder.  [default: runs/MODEL-anchor]", metavar="FOLDER")
    items: Any = flag(None, "Your own, as CSV or TOML.  [default: 24 built in]", metavar="FILE")
    anchors: str = flag(
        "calibrated", "calibrated to the model's own estimates, or as given in the items."
    )
    comparison: bool = flag(True, "Ask whether the truth is more or less.")
    designs: Several[str] | None = flag(
        None, "positions, and also distance, background or load.  [default: all]", "--design"
    )
    sentences: int = flag(8, "Positions in the context.")
    rotations: int = flag(1, "Sets of fillers for each item.")
    candidates: int = flag(64, "Replies from which an item's candidates are taken.")
    samples: int = flag(8, "Replies to each text, as a check.")
    localise: bool = flag(True, "Also probe, patch and knock out the anchor.")
    position: int | None = flag(None, "Where to localise.  [default: the middle]")
    windows: int = flag(6, "Windows of layers to knock out.")
    heads: int = flag(4, "Single heads to knock out.")
    scale: float | None = flag(None, "Turns the privilege ratio into a d.")
    prompt: Any = flag("standard", "Or a TOML file.", metavar="NAME|FILE")
