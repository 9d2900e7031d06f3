"""The results of `steer`, `erase`, `knockout` and `intervene`."""

from typing import Any

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record
from beliefprobe.study.store.fitted import Change, Parameters


class Edited(Record):
    name: str
    control: bool
    dose: float | None
    fit: Parameters
    change: Change
    distance: float | None
    reached: int
    shift: Estimate | None = None  # of the logits along the belief that is steered toward


class Intervention(Result):
    name: str
    games: int
    free: bool
    seed: int
    answers: int
    noise: float
    before: Parameters
    conditions: list[Edited]
    over_control: Change | None = None
    predicted: float | None = None  # the shift at a dose of 1
    last_layer: bool = False

    @property
    def steers(self) -> bool:
        return self.conditions[0].dose is not None

    @property
    def design(self) -> list[Any]:
        """Only the same experiment again replaces a stored one."""
        return [[(x.name, x.dose) for x in self.conditions], self.games, self.free, self.seed]


class Interventions(Result):
    folder = "interventions"
    beta: float | None
    results: list[Intervention]  # the latest last
