"""The result of `series`. See docs/series.md."""

from pathlib import Path
from typing import Literal, Self

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record
from beliefprobe.study.store.manifest import MANIFEST
from beliefprobe.study.store.stored import Stored


class Findings(Record):
    """Of one member. `use` and `response` are shares of the change that the last fit predicts."""

    beta: Estimate | None  # its own, if that is identified
    r2: Estimate  # at the best layer, which is chosen on inner folds
    untrained: float | None
    decodable: bool  # beyond the baselines and an untrained network
    appears: int | None
    response: Estimate | None  # to a flip of the text
    use: Estimate | None  # of the subspace, at a place that other pairs chose
    used: bool | None  # None if neither is shown
    yardstick: str  # what predicts the change, as for `patch`
    used_from: int | None


class Measured(Result, Findings):
    """As the member's run stores it."""

    folder = "series"


class Point(Findings):
    name: str
    step: int | None
    run: str
    dtype: str


class Series(Result):
    folder = "series"

    out: str
    by: Literal["step", "model"]
    site: str
    target: str
    target_beta: float | None
    games: int
    members: list[Point]
    decodable_from: str | None  # the name of the first member in which that is shown
    used_from: str | None
    decodable_before_use: bool | None  # None unless these are steps, and it is used in the end

    @classmethod
    def stored_in(cls, folder: Path) -> Self | None:
        stored = None if (folder / MANIFEST).exists() else Stored.read(folder / cls.folder)
        return cls.read(stored, folder / cls.folder) if stored else None
