"""Several models on the same games and with one target: how does the belief form?"""

from typing import Any

from beliefprobe.study.options import Batched, Precise, Prompted, Reseeded, TaskOptions, flag, free

GAMES = 120


class SeriesOptions(TaskOptions, Prompted, Precise, Batched, Reseeded):
    """Follow decodability, use and β over training steps, or over models."""

    command, positional, opens = "series", ("*members",), True
    members: list[Any] = flag(
        ...,
        "An organism with checkpoints, models such as NAME@REVISION, runs, or a sweep's folder.",
        "MEMBER...",
        reads=list[str],
    )
    out: Any = free(None, "The series' folder.  [default: runs/LAST-series]", metavar="FOLDER")
    games: int | None = flag(None, f"How many each member is shown.  [default: {GAMES}]", ge=1)
    target: str = flag("h", "The latent, as for `probe`. The last member's fit gives it for all.")
    pairs: int = flag(60, "At most this many pairs of games are patched.")
    chat: bool | None = flag(None, "Use the chat template.  [default: if there is one]")
