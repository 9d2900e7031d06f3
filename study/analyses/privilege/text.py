"""Attention privilege in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.record import Mean, find, has_interval, matching, value_of
from beliefprobe.study.common.text import estimate, number, several

from .result import FORMS, Forms, Share

_SHOWN = 5  # sinks


def describe_privilege(shares: list[Share]) -> str:
    """Attention from the answer token is the headline."""
    parts = {row.part: row.value for row in shares if row.source == "answer" and row.value}
    if "first" not in parts or not has_interval(parts["first"]):
        return "Too few answers see a first, a middle and a last round to compare them."
    first, middle, last = (estimate(parts[part]) for part in ("first", "middle", "last"))

    def level(part: str) -> str:
        _, low, high = (round(x, 2) for x in parts[f"{part}_minus_middle"])
        return "more than" if low > 0 else "less than" if high < 0 else "about as much as"

    return (
        f"Of the attention that the answer token pays to rounds, the first round gets {first} "
        f"times its fair share, the middle rounds {middle} and the last {last}. Token for token, "
        f"the first round gets {level('first')} the middle rounds, and the last round "
        f"{level('last')} the middle rounds."
    )


def describe_forms(forms: Forms) -> Iterator[str]:
    unit, source, shares = forms.unit, forms.headline, []
    for form, name in FORMS.items():
        if parts := {x.part: x.value for x in matching(forms.shares, form=form, source=source)}:
            shares.append(f"{estimate(parts['first'])} and {estimate(parts['last'])} {name}")
    if shares:
        payer = "the last token" if source == "answer" else "all tokens"
        yield (
            f"From {payer}, the first and the last {unit} get these multiples of their fair share: "
            f"{'; '.join(shares)}."
        )
    sinks = [f"{x.token!r} in {x.texts}" for x in forms.sinks]
    if len(sinks) > _SHOWN:
        sinks[_SHOWN:] = ["and others"]
    texts = several(forms.texts, "text")
    yield f"The attention sinks, among {texts}: {', '.join(sinks) or 'none'}."

    def raw(measure: str, attention: str = "measured") -> Mean | None:
        return find(forms.monotony, form="raw", attention=attention, measure=measure)

    yield (
        f"Raw Φ rises from one token to the next in a share of {value_of(raw('neighbours'))} of "
        f"the places, and the later token gets more in {value_of(raw('pairs'))} of all pairs. "
        f"Under uniform attention the latter is {value_of(raw('pairs', 'uniform'))}."
    )
    if (growth := raw("growth")) and (null := raw("growth", "uniform")):
        yield (
            "The gap between the first and last token's Φ grows as length to the power "
            f"{value_of(growth)}; under uniform attention, {number(null.value.value)}. That is "
            f"over the {growth.items} with a positive gap."
        )
    if top := find(forms.heads, form="sink_free", source=source, rank=1):
        yield (
            f"Without sinks, head {top.head} of layer {top.layer} gives the first {unit} the "
            f"largest lead over the last: {estimate(top.value)} of its attention. As the largest "
            "of many, that leans high."
        )
