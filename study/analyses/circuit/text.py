"""A circuit in plain sentences."""

from collections.abc import Iterator, Sequence

from beliefprobe.study.common.text import estimate, number, percent, several, with_and

from .result import ENOUGH, Circuit, HeadKernels, Part, Refits, Removal, Smallest, Tilted

_NAMED = 5  # parts in a sentence
_ADDS_UP, _GOOD = 0.02, 0.95  # a miss of the kernels, and a correlation
_SUBJECTS = {
    "outside": "With only the circuit intact",
    "late": "Without the heads that most favour late rounds ({})",
    "early": "Without the heads that most favour early rounds ({})",
    "control": "As a control, without the strongest heads that favour neither ({})",
}


def describe_circuit(result: Circuit) -> Iterator[str]:
    yield (
        f"In {result.pairs} pairs of games, a flipped outcome moves the answer by "
        f"{estimate(result.effect, 3)} logits in the predicted direction. Rounding alone moves it "
        f"by about {result.noise:.1g}."
    )
    if found := result.circuit:
        yield from _strongest(result)
        yield from _smallest(found, result)
    else:
        yield f"No circuit is given. {result.no_circuit}"
    if result.kernels:
        yield from _kernels(result.kernels)
    if result.refits:
        yield from _refits(result.refits)
    elif result.circuit:
        yield f"β was not refitted. {result.no_refits}"


def _strongest(result: Circuit) -> Iterator[str]:
    heads = [
        f"{x.name} ({x.patched.value / result.effect.value:z.0%})".replace("-", "−")
        for x in result.strongest[:_NAMED]
        if x.patched
    ]
    yield (
        "Patched one at a time, the strongest heads (layer.head) give these shares of that effect: "
        f"{with_and(heads)}."
    )
    if (r := result.correlation) is not None:
        count = sum(x.patched is not None for x in result.heads)
        doubt = " That is poor, so a strong head may have been missed: raise --exact."
        yield (
            f"Over {count} heads, estimates and exact patches correlate at {number(r, digits=3)}."
            + (doubt if r < _GOOD and count < len(result.heads) else "")
        )


def _smallest(found: Smallest, result: Circuit) -> Iterator[str]:
    heads = sum(x.head is not None for x in found.parts)
    yield (
        f"The strongest {heads} of the {len(result.heads)} heads, with "
        f"{several(len(found.parts) - heads, 'MLP')}, are the smallest set found to carry "
        f"{ENOUGH:.0%} of the effect on its own in {result.held_out} other games. In {found.pairs} "
        f"more games, this circuit carries {percent(found.carried)}. With as many random heads in "
        f"their place, it carries {percent(found.random)}."
    )
    if not found.lead.low > 0:
        yield "So the circuit is not shown to be better than a random set of its size."
    if found.carried.high < ENOUGH:
        yield f"So the circuit falls short of {ENOUGH:.0%} in games that did not choose it."
    if found.carried.low > 2 - ENOUGH:
        yield "So the circuit overshoots: it leaves out parts that work against the evidence."


def _kernels(found: HeadKernels) -> Iterator[str]:
    verb = "add up to" if found.miss <= _ADDS_UP else "do not add up to"
    yield (
        f"The direct kernels of the heads, the MLPs and the tokens themselves {verb} the "
        f"behavioural one. They miss it by at most {found.miss:.2%} of its largest value."
    )
    if found.judged:
        yield _favouring(found.late, "late", "last")
        yield _favouring(found.early, "early", "first")


def _favouring(parts: Sequence[Tilted], rounds: str, end: str) -> str:
    more = f"more for the {end} third of the rounds than for the middle third"
    if not parts:
        return f"No head or MLP is shown to write {more}."
    top, paid = parts[0], getattr(parts[0], f"attention_{rounds}")
    found = (
        f"These parts write {more}: {_titles(parts)}. For {top.title} the difference is "
        f"{estimate(getattr(top, rounds), 3)} logits"
    )
    if paid is None:
        return f"{found}."
    return (
        f"{found}, and its attention to the {end} round is {abs(100 * paid):.1f} percentage points "
        f"{'above' if paid >= 0 else 'below'} a fair share."
    )


def _refits(found: Refits) -> Iterator[str]:
    yield (
        f"In {found.games} new games, the answers give β = {estimate(found.beta, 3)}. In these "
        "refits, β only sums up how the rounds are weighed, and is not tested against rivals."
    )
    yield from map(_removal, found.removals)


def _removal(row: Removal) -> str:
    subject = _SUBJECTS[row.removed].format(_titles(row.heads) if row.heads else "")
    seen = (
        "there is no β: the answers are not shown to use the evidence, or β's interval is too wide"
    )
    if row.beta:
        seen = f"β is {estimate(row.beta, 3)}, a change of {estimate(row.change, 3)}"
    due = f"a change of {number(row.predicted.value, digits=3)}" if row.predicted else "no β"
    return f"{subject}, {seen}. The direct kernels give {due}."


def _titles(parts: Sequence[Part]) -> str:
    more = [f"{len(parts) - _NAMED} more"] if len(parts) > _NAMED else []
    return with_and([*(x.title for x in parts[:_NAMED]), *more])
