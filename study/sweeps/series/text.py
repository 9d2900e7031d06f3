"""A series in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.text import estimate, number, with_and
from beliefprobe.study.sweeps.series.result import Point, Series


def describe_series(result: Series) -> Iterator[str]:
    h, last = result.target, result.members[-1]
    yield from _by_step(result) if result.by == "step" else _by_model(result)
    fitted = (
        "" if result.target_beta is None else f", whose β is {number(result.target_beta, digits=3)}"
    )
    yardstick = {
        "fitted": f"the fit of {last.name} predicts",
        "ideal": f"an ideal observer predicts, as no memory is identified for {last.name}",
        "readout": f"a linear readout of {h} predicts, as fitted to the answers of {last.name}",
    }[last.yardstick]
    yield f"All were shown the same {result.games:,} games, and {h} is that of {last.name}{fitted}."
    yield (
        f"Use is the share of a flip's effect that the subspace of {h} carries. The effect is the "
        f"one that {yardstick}."
    )
    if last.yardstick == "ideal":
        yield "Without that memory, h cannot be shown to be used. Try --target leak=0."


def describe_member(member: Point) -> str:
    beta = f"β {estimate(member.beta, 3)}" if member.beta else "no identified β"
    return f"{member.name}: R² {estimate(member.r2)}; use {estimate(member.use)}; {beta}."


def _by_step(result: Series) -> Iterator[str]:
    h = result.target
    decodable, used = (
        f"is first shown to be {what} at {name}"
        if name
        else f"is not shown to be {what} at any step"
        for what, name in (("decodable", result.decodable_from), ("used", result.used_from))
    )
    yield f"Beyond its baselines, {h} {decodable}. It {used}."
    if result.decodable_before_use:
        names = with_and(x.name for x in result.members if x.decodable and x.used is False)
        yield (
            f"Decodability comes before use: at {names}, {h} is decodable, but the answers "
            "show less than a tenth of a flip's effect, whether the text is flipped or a layer "
            "is patched."
        )
    elif result.decodable_before_use is False:
        yield f"No checkpoint is shown to hold {h} without using it. One between these still might."


def _by_model(result: Series) -> Iterator[str]:
    decodable, used = (
        with_and([x.name for x in result.members if getattr(x, key)] or ["none of these models"])
        for key in ("decodable", "used")
    )
    yield f"Beyond its baselines, {result.target} is shown to be decodable in {decodable}."
    yield f"It is shown to be used in {used}."
