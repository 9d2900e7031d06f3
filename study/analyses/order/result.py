"""The result of `order`. See docs/order.md for the measures."""

from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Mean, Record
from beliefprobe.study.store.precision import RanIn


class OneList(Record):
    exact: bool
    orders: int
    early_minus_late_error: float | None


class Answer(Record):
    list: int
    answer: str
    given: float
    debiased: float


class Ordered(Result, RanIn):
    games: int | None  # None for the user's own lists
    effects: dict[str, Mean]
    lists: list[OneList]
    answers: list[Answer]
    tolerance: float
