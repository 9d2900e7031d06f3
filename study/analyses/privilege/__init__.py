"""Where attention goes, beside its null: in a stored run, or in any texts."""

from pathlib import Path
from typing import Any, ClassVar

from beliefprobe.study.options import AnalysisOptions, Precise, free


class PrivilegeOptions(AnalysisOptions, Precise):
    """Measure attention privilege, beside its uniform null."""

    command, opens = "privilege", True
    run: Any = free(None, "A run of games or anchors.", "[RUN]")
    texts: Any = free(
        None, "Any text, in place of a run.", "--text", metavar="FILE", reads=list[Path]
    )
    model: Any = free(None, "For texts: a hub name, or a model folder.")
    out: Any = free(None, "For texts.  [default: runs/MODEL-text]", metavar="FOLDER")
    chat: ClassVar[bool] = False
