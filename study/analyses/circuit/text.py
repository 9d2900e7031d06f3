"""A circuit in plain sentences."""

from collections.abc import Iterator, Sequence

from beliefprobe.study.common.text import estimate, number, percent, several, with_and

from .result import ENOUGH, Circuit, HeadKernels, Part, Refits, Removal, Smallest, Tilted

_NAMED = 5  # parts in a sentence
_ADDS_UP = 0.02


def describe_circuit(result: Circuit) -> Iterator[str]:
    yield (
        f"In {result.pairs} pairs of games, a flipped outcome moves the answer by "
        f"{estimate(result.effect, 3)} logits in the predicted direction. Rounding alone moves it "
        f"by about {result.noise:.1g}."
    )
    if found := result.circuit:
        yield _strongest(result)
        yield from _smallest(found, result)
    else:
        yield f"No circuit is given. {result.no_circuit}"
    if result.kernels:
        yield from _kernels(result.kernels)
    if result.refits:
        yield from _refits(result.refits)
    elif result.circuit:
        yield f"β was not refitted. {result.no_refits}"


def _strongest(result: Circuit) -> str:
    heads = [
        f"{x.name} ({x.patched.value / result.effect.value:.0%})".replace("-", "−")
        for x in result.heads[:_NAMED]
        if x.patched
    ]
    count, r = sum(x.patched is not None for x in result.heads), result.correlation
    check = (
        ""
        if r is None
        else f" Over {count} heads, estimates and exact patches correlate at {number(r, digits=3)}."
    )
    return (
        "Patched one at a time, the strongest heads (layer.head) give these shares of that effect: "
        f"{with_and(heads)}.{check}"
    )


def _smallest(found: Smallest, result: Circuit) -> Iterator[str]:
    heads = sum(x.head is not None for x in found.parts)
    yield (
        f"The strongest {heads} of the {len(result.heads)} heads, with "
        f"{several(len(found.parts) - heads, 'MLP')}, are the first set to carry {ENOUGH:.0%} of "
        f"the effect on their own in {result.held_out} held-out games. On other flips in those "
        f"games, this circuit carries {percent(found.carried)}. With as many random heads in "
        f"their place, it carries {percent(found.random)}."
    )
    if not found.lead.low > 0:
        yield "So the circuit is not shown to be better than a random set of its size."
    if found.carried.high < ENOUGH:
        yield f"So the circuit falls short of {ENOUGH:.0%} on new flips."
    if found.carried.low > 2 - ENOUGH:
        yield "So the circuit overshoots: it leaves out parts that work against the evidence."


def _kernels(found: HeadKernels) -> Iterator[str]:
    verb = "add up to" if found.miss <= _ADDS_UP else "do not add up to"
    yield (
        f"The heads' and MLPs' direct kernels {verb} the behavioural one. They miss it by at most "
        f"{found.miss:.2%} of its largest value."
    )
    if not found.judged:
        return
    for rounds, parts in (("late", found.late), ("early", found.early)):
        if not parts:
            yield f"No head or MLP is shown to make {rounds} rounds count more."
            continue
        yield f"{rounds.capitalize()} rounds count more through {_names(parts)}. {_tilt(parts[0])}"


def _tilt(part: Tilted) -> str:
    found = (
        f"For {part.name}, the last round's direct effect less the first's is "
        f"{estimate(part.tilt, 3)} logits"
    )
    if not part.attention:
        return f"{found}."
    return f"{found}, and the same difference in its attention is {percent(part.attention)}."


def _refits(found: Refits) -> Iterator[str]:
    yield (
        f"In {found.games} new games, the answers give β = {estimate(found.beta, 3)}. In these "
        "refits, β only sums up how the rounds are weighed, and is not tested against rivals."
    )
    for row in found.removals:
        subject = f"Without {_names(row.heads)}" if row.heads else "With only the circuit intact"
        if row.beta:
            beta, change = estimate(row.beta, 3), estimate(row.change, 3)
            yield f"{subject}, β is {beta}: a change of {change}. {_verdict(row)}"
        else:
            yield f"{subject}, the answers follow the evidence too little to give a β."


def _verdict(row: Removal) -> str:
    if not row.surprise:
        return "The direct kernels predict that no β is left."
    return (
        f"The direct kernels predict a change of {estimate(row.predicted, 3)}, which leaves "
        f"{estimate(row.surprise, 3)} unexplained."
    )


def _names(parts: Sequence[Part]) -> str:
    more = [f"{len(parts) - _NAMED} more"] if len(parts) > _NAMED else []
    return with_and([*(x.name for x in parts[:_NAMED]), *more])
