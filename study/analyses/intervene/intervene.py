"""`intervene`: a user's own edits."""

from beliefprobe.study.store.run import Run

from . import InterveneOptions
from .refit import Condition, Conditions, Refit


class Intervene(Refit[InterveneOptions]):
    """Your own `edits`, and their matched `control`: functions from a game's `Places` to `hooks`
    edits. The model plays new games without them. Those are then replayed under each; or, if
    `free`, played again from the same deals."""

    def design(self, run: Run, options: InterveneOptions) -> Conditions:
        control = Condition("the matched edit", options.control, control=True)
        return Conditions([Condition(options.name, options.edits), control])
