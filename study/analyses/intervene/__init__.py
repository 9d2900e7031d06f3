"""Edit the model as it plays, beside a matched control, and fit it again."""

from typing import Any

from beliefprobe.study.options import AnalysisOptions, AtLayer, Reloading, Several, Window, flag


class RefitOptions(AnalysisOptions, Reloading):
    games: int = flag(100, "New games to play, with and without the edit.")
    free: bool = flag(False, "Let the edited model make its own presses, not replay them.")


class SteerOptions(RefitOptions, AtLayer):
    """Steer toward a belief, beside random directions, and refit."""

    command = "steer"
    toward: Any = flag(
        None, "A button or column of h, or probabilities such as .7,.1,.1,.1.  [default: the first]"
    )
    doses: list[float] = flag([-2.0, -1.0, 1.0, 2.0], "In SDs of h.", "--dose")
    site: str | None = flag(None, "As for `probe`.  [default: that of the answer]")


class LayersOptions(RefitOptions):
    layers: Window = flag(None, "Such as 4, 4-8, 4- or 0,4-8.", metavar="4-8", reads=str)


class EraseOptions(LayersOptions):
    """Erase h with LEACE, beside random erasure, and refit."""

    command = "erase"
    sites: Several[str] | None = flag(None, "As for `probe`.  [default: all]", "--site")


class KnockoutOptions(LayersOptions):
    """Block attention to a round, beside another round, and refit."""

    command = "knockout"
    round: int = flag(1, "1 is the first; -1 is each token's last.")
    control_round: int | None = flag(None, "The control's round.  [default: two rounds further in]")
    heads: Window = flag(None, "The heads to block.  [default: all]", "--head", reads=list[int])


class InterveneOptions(RefitOptions):
    command, positional = "intervene", ("run", "name", "edits", "control")
    name: str
    edits: Any
    control: Any
