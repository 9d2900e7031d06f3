"""The result of `anchor`. See docs/anchoring.md for the measures."""

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.privilege.result import Forms
from beliefprobe.study.analyses.probe.result import Decoded
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Mean, Record, find
from beliefprobe.study.store.precision import RanIn


class Curves(Record):
    """The position curves that were fitted to one measure."""

    best: str
    p: float
    position_decay: Estimate | None
    planted_size: float
    recovered: dict[str, float]
    detected: float


class Contrast(Mean):
    contrast: str
    measure: str


class Attention(Record):
    positions: list[Mean]
    privilege_ratio: list[Mean]
    predicted_d: float | None


class EditEffect(Mean):
    edit: str
    position: int
    layer: int | None
    last_layer: int | None
    head: int | None


class Anchored(Result, RanIn):
    """All from `overall` on is None if no item is usable."""

    items: int
    designs: list[str]
    comparison: bool
    unusable: int
    calibrated: int | None
    percentiles: list[float] | None
    unmatched: int
    with_background: int
    samples: int
    unread: int
    seed: int
    overall: dict[str, Mean] | None
    contrasts: list[Contrast] | None
    checks: dict[str, Mean] | None
    recall: list[Mean] | None
    curves: dict[str, Curves] | None
    forms: Forms | None
    attention: Attention | None
    edits: list[EditEffect] | None
    probe: Decoded | None

    def contrast(self, name: str) -> Mean | None:
        return find(self.contrasts or [], contrast=name, measure="shift")

    def check(self, name: str) -> Mean | None:
        return (self.checks or {}).get(name)
