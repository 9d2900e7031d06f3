"""The result of `privilege`. Each row is one of a table in docs/run-folder.md."""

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
    first: float
    last: float
    value: Estimate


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
