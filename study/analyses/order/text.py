"""Order effects in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.record import matching, value_of
from beliefprobe.study.common.text import leaning, several

from .result import Ordered

_SHOWN = 5  # lists


def describe_order(result: Ordered) -> Iterator[str]:
    effects, lists, kind = result.effects, result.lists, "game" if result.games else "list"
    yield (
        f"Over {several(len(lists), kind)}, reversing the order moves an answer's probability by "
        f"{value_of(effects['reversal'], 3)}. Across orders it has an SD of C = "
        f"{value_of(effects['spread'], 3)}, and a share of {value_of(effects['changed'])} of the "
        "orders change the likeliest answer."
    )
    if contrast := effects.get("early_minus_late"):
        note = leaning(
            contrast.value, "That is primacy.", "That is recency.", "Neither end detectably wins."
        )
        if not note and (error := max(x.early_minus_late_error or 0 for x in lists)):
            note = f"From the choice of orders, that has a standard error of {error:.3f}."
        yield (
            "Standing first in place of last changes the probability that an item gets its way by "
            f"{value_of(contrast, 3)}. {note or ''}"
        ).rstrip()
    else:
        yield "No item is marked as speaking for an answer, so the effect has no sign."
    if sampled := [x.orders for x in lists if not x.exact]:
        yield (
            f"For {several(len(sampled), kind)} the average is by Monte Carlo, over up to "
            f"{max(sampled):,} orders, which leaves each probability a standard error of at most "
            f"{result.tolerance}."
        )
    if whole := len(lists) - len(sampled):
        yield f"Every order was asked for {several(whole, kind)}, so there the average is exact."
    if (mass := effects["mass"].value.value) < 0.5:
        yield (
            f"The listed answers hold only {mass:.1%} of the model's replies, and all figures "
            "describe those alone."
        )


def describe_answers(result: Ordered) -> Iterator[str]:
    for i in range(min(_SHOWN, len(result.lists))):
        rows = matching(result.answers, list=i)
        best, given = max(rows, key=lambda x: x.debiased), max(rows, key=lambda x: x.given)
        yield (
            f"List {i + 1}: {best.answer!r} has {best.debiased:.3f} over all orders; as given, "
            f"{given.answer!r} has {given.given:.3f}."
        )
