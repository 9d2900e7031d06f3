"""The result of `privilege`. Each row is one of a table in docs/run-folder.md."""

import pandas as pd

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Mean, Record
from beliefprobe.study.store.precision import RanIn

FORMS = {"raw": "raw", "sink_free": "without sinks", "value_weighted": "value-weighted"}


class Share(Record):
    """Of the first, middle or last spans, as a multiple of the fair one; or a difference."""

    source: str
    part: str
    value: Estimate | None


class Head(Record):
    rank: int
    layer: int
    head: int
    value: Estimate | None  # the first span's lead over the last


class Sink(Record):
    token: str
    texts: int


class Forms(Record):
    texts: int
    unit: str  # what a span is called
    headline: str  # the source that sentences describe
    shares: list[Share]
    heads: list[Head]
    monotony: list[Mean]
    sinks: list[Sink]


class Privileged(Result, RanIn):
    folder = "privilege"
    shares: list[Share] | None = None  # for games, raw and from all of them
    forms: Forms | None = None
    seed: int = 0


def shown_length(spans: pd.DataFrame) -> int:
    """Games are compared at equal length: the longest that has a third as many as any other."""
    games = spans[spans.source == "path"].groupby("length").games.first()
    return int(games.index[games >= games.max() / 3].max())
