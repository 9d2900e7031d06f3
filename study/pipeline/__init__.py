"""`run`: the main job, from a model to its report."""

from typing import Annotated, Any

from pydantic import AfterValidator

from beliefprobe.study import registry
from beliefprobe.study.common.choosing import one_of
from beliefprobe.study.options import AnalysisOptions, Flipping, flag, free
from beliefprobe.study.record import PlayOptions


def _analyses(given: Any) -> dict[str, dict[str, Any]]:
    """From names, or from a table of options for each name."""
    names = [given] if isinstance(given, str) else given
    wanted = given if isinstance(given, dict) else {name: {} for name in names}
    known = {
        x: kind for x, kind in registry.commands().items() if issubclass(kind, AnalysisOptions)
    }
    for name, options in wanted.items():
        known[one_of("analysis", name, list(known))].in_a_file().parse(options, name)
    return wanted


class RunOptions(PlayOptions, Flipping):
    """Play, fit, probe beside the controls, and report."""

    command, opens = "run", True
    controls: bool = flag(True, "Record the controls, which the kernels and upper rungs need.")
    target: str = flag("h", "The latent that the ladder is about, as for `probe`.")
    also: Annotated[Any, AfterValidator(_analyses)] = free(
        None, "A further analysis, such as transfer.", metavar="NAME", reads=list[str]
    )
