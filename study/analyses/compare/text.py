"""The shift between two runs in plain sentences."""

from collections.abc import Iterator

from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.fit.changes import describe_change
from beliefprobe.study.analyses.trace.result import TRACED
from beliefprobe.study.common.record import find, has_interval, matching
from beliefprobe.study.common.text import estimate, number, ranges, side

from .result import Shift

_KERNELS = {
    "behavioural": "in the answer",
    "encoded": "in the layer",
    "attentional": "by attention",
}


def describe_shift(result: Shift) -> Iterator[str]:
    (base, before), (other, after) = result.fits.items()
    yield f"Going from {base} to {other} {describe_change(before, after, result.change)}."
    if lacking := [name for name, fit in result.fits.items() if not fit.identified]:
        yield f"β is not identified in {' or '.join(lacking)}, so it has no shift."
    if (old := result.success.before) and (new := result.success.after):
        change = estimate(result.success.change)
        yield f"Success goes from {old.value:.1%} to {new.value:.1%}, a change of {change}."
    for target in TRACED:
        yield _probe(target, {x.run: x.value for x in matching(result.probes, target=target)})
    if not find(result.probes, run="beyond"):
        words = "A thought's words" if result.reasoning else "Another text"
        yield f"{words} can raise R² in any network. Run `controls` on both runs to tell."
    if result.target_beta is not None:
        leak = number(result.target_beta)
        yield f"Both runs were probed for the same h: that of {base}, with β = {leak}."
    elif (before.beta and before.beta.value) != (after.beta and after.beta.value):
        yield "This stored result probed each run for an h with its own β. Repeat `compare`."
    for kernel, place in _KERNELS.items():
        rows = matching(result.kernels, kernel=kernel, run="change")
        if sides := {row.lag: side(row.value) for row in rows if has_interval(row.value)}:
            yield f"The weight of a round {place} {_lags(sides)}."
    if not result.same_presses:
        yield "Each run made its own presses, and so saw other evidence. --replay holds it equal."


def _probe(target: str, r2: dict[str, Estimate]) -> str:
    if max(r2["before"].low, r2["after"].low) <= 0:
        return f"At the answer token, {target} is not shown to be decodable in either run."
    sentence = (
        f"At the answer token, the best layer's R² for {target} goes from "
        f"{number(r2['before'].value)} to {number(r2['after'].value)}, a change of "
        f"{estimate(r2['change'])}."
    )
    if "beyond" in r2:
        sentence += f" Less the change in untrained networks, it is {estimate(r2['beyond'])}."
    return sentence


def _lags(sides: dict[int, str]) -> str:
    clauses = [
        f"{verb} at lag {ranges(lags)}"
        for name, verb in (("above", "rises"), ("below", "falls"))
        if (lags := [lag for lag, found in sides.items() if found == name])
    ]
    tested = f"of {len(sides)} lags, each tested alone"
    return f"{' and '.join(clauses)}, {tested}" if clauses else f"changes clearly at none {tested}"
