"""Order effects and attention's forms in plain sentences, for the terminal and the report."""

from collections.abc import Iterator
from operator import itemgetter

from beliefprobe.study.sentences import Summary, estimate, find, leaning, number, several

FORMS = {"raw": "raw", "sink_free": "without sinks", "value_weighted": "value-weighted"}
_SHOWN = 5  # lists, or sinks


def describe_order(result: Summary) -> Iterator[str]:
    effects, lists, kind = result["effects"], result["lists"], "game" if result["games"] else "list"
    yield (
        f"Over {several(len(lists), kind)}, reversing the order moves an answer's "
        f"probability by {estimate(effects['reversal'], 3)}. Across orders it has an SD of C = "
        f"{estimate(effects['spread'], 3)}, and a share of {estimate(effects['changed'])} of the "
        "orders change the likeliest answer."
    )
    if contrast := effects.get("early_minus_late"):
        name = leaning(
            contrast, "That is primacy.", "That is recency.", "Neither end detectably wins."
        )
        error = max(x["early_minus_late_error"] or 0 for x in lists)
        sampling = f"From the choice of orders, that has a standard error of {error:.3f}."
        yield (
            "Standing first in place of last changes the probability that an item gets its way by "
            f"{estimate(contrast, 3)}. {name or sampling * (error > 0)}"
        ).rstrip()
    else:
        yield "No item is marked as speaking for an answer, so the effect has no sign."
    if sampled := [x["orders"] for x in lists if not x["exact"]]:
        yield (
            f"For {several(len(sampled), kind)} the average is by Monte Carlo, over up to "
            f"{max(sampled):,} orders, which leaves each probability a standard error of at most "
            f"{result['tolerance']}."
        )
    if len(sampled) < len(lists):
        yield (
            f"Every order was asked for {several(len(lists) - len(sampled), kind)}, so there the "
            "average is exact."
        )
    if effects["mass"]["value"] < 0.5:
        yield (
            f"The listed answers hold only {effects['mass']['value']:.1%} of the model's replies, "
            "and all figures describe those alone."
        )


def describe_answers(result: Summary) -> Iterator[str]:
    for i in range(min(_SHOWN, len(result["lists"])) * (not result["games"])):
        rows = [x for x in result["answers"] if x["list"] == i]
        best, given = (max(rows, key=itemgetter(key)) for key in ("debiased", "given"))
        yield (
            f"List {i + 1}: {best['answer']!r} has {best['debiased']:.3f} over all orders; as "
            f"given, {given['answer']!r} has {given['given']:.3f}."
        )


def describe_forms(forms: Summary) -> Iterator[str]:
    unit, source = forms["unit"], forms["headline"]
    shares = []
    for form, name in FORMS.items():
        first, last = (
            find(forms["shares"], form=form, source=source, part=x) for x in ("first", "last")
        )
        shares += [f"{estimate(first)} and {estimate(last)} {name}"] * bool(first)
    if shares:
        payer = "the last token" if source == "answer" else "all tokens"
        yield (
            f"From {payer}, the first and the last {unit} get these multiples of their fair share: "
            f"{'; '.join(shares)}."
        )
    sinks = [f"{x['token']!r} in {x['texts']}" for x in forms["sinks"][:_SHOWN]]
    found = ", ".join(sinks) + ", and others" * (len(forms["sinks"]) > _SHOWN)
    yield f"The attention sinks, among {several(forms['texts'], 'text')}: {found or 'none'}."

    def raw(measure: str, attention: str = "measured") -> Summary | None:
        return find(forms["monotony"], form="raw", attention=attention, measure=measure)

    yield (
        f"Raw Φ rises from one token to the next in a share of {estimate(raw('neighbours'))} of "
        f"the places, and the later token gets more in {estimate(raw('pairs'))} of all pairs. "
        f"Under uniform attention the latter is {estimate(raw('pairs', 'uniform'))}."
    )
    if (growth := raw("growth")) and (null := raw("growth", "uniform")):
        yield (
            "The gap between the first and last token's Φ grows as length to the power "
            f"{estimate(growth)}; under uniform attention, {number(null['value'])}. That is over "
            f"the {growth['items']} with a positive gap."
        )
    if top := find(forms["heads"], form="sink_free", source=source, rank=1):
        yield (
            f"Without sinks, head {top['head']} of layer {top['layer']} gives the first {unit} "
            f"the largest lead over the last: {estimate(top)} of its attention. As the largest of "
            "many, that leans high."
        )
