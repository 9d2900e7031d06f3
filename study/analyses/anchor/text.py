"""The results of `anchor` in plain sentences, for the terminal and the report."""

from collections.abc import Iterator

from beliefprobe.study.common.record import Mean, find, matching, value_of
from beliefprobe.study.common.text import estimate, leaning, listed, number, several

from .result import Anchored

LOW_MASS = 0.5


def describe_all(result: Anchored) -> Iterator[str]:
    yield from describe_reading(result)
    if result.overall:
        yield from describe_anchoring(result)
        yield from describe_controls(result)
        yield from describe_positions(result)
        yield from describe_human_designs(result)
        yield from describe_attention(result)
        yield from describe_localisation(result)


def describe_reading(result: Anchored) -> Iterator[str]:
    """What was left out, or is not as planned."""
    samples, unread = result.samples, result.unread
    yield f"Of {samples:,} sampled replies, {unread:,} ({unread / samples:.0%}) could not be read."
    if result.unusable:
        yield (
            f"{result.unusable} of the {result.items} items are left out, as too few of the "
            "model's replies to them open with a number."
        )
    if result.calibrated is not None and (left := result.items - result.calibrated):
        yield f"{left} of the items could not be calibrated, and keep their given anchors."
    if reached := result.percentiles:
        yield (
            f"On average, the anchors lie at percentiles {100 * reached[0]:.0f} and "
            f"{100 * reached[1]:.0f} of the model's own estimates. The nearer they are, the more "
            "they magnify the index."
        )
    if result.unmatched:
        yield (
            f"In {result.unmatched} of the items the two anchors differ in their number of "
            "tokens. Those items are not patched."
        )
    if result.items - result.unusable == 1:
        yield "One item gives no interval, so no effect can be told from none."


def describe_anchoring(result: Anchored) -> Iterator[str]:
    overall = result.overall or {}
    effect = (
        leaning(overall["shift"].value, "raises", "lowers", "does not detectably move")
        or "may move"
    )
    yield (
        f"Over {several(overall['shift'].items, 'item')}, a high anchor in place of a low one "
        f"{effect} the estimate. The shift is {value_of(overall['shift'])}, or d = "
        f"{value_of(overall['d'])}, and the anchoring index is {value_of(overall['index'])}."
    )
    yield (
        f"A share of {value_of(overall['copying'])} of the estimates equal the anchor. Less their "
        f"share when the other anchor is shown, that is {value_of(overall['excess_copying'])}. "
        "Without either anchor's own value, the shift is "
        f"{value_of(overall.get('shift_without_copies'))} "
        f"and the index {value_of(overall.get('index_without_copies'))}."
    )
    yield (
        f"An estimate holds {value_of(overall['information'], 3)} nats about its anchor, of at "
        f"most 0.693. Rounding alone gives {value_of(result.check('noise_information'), 4)} nats, "
        f"and moves an item's shift by {value_of(result.check('noise_shift'), 3)}."
    )
    if (mass := overall["mass"].value.value) < LOW_MASS:
        yield (
            f"Only {mass:.0%} of this model's replies open with a number that "
            "can be read, and all figures describe those alone."
        )


def describe_positions(result: Anchored) -> Iterator[str]:
    if not (contrast := result.contrast("early_minus_late")):
        return
    yield _compared("With the anchor in the first half, the shift", "in the second", contrast)
    if not (curves := (result.curves or {}).get("shift")):
        yield "A position curve needs at least 6 items."
    elif curves.best == "flat":
        yield (
            f"The position curve is flat, as far as these items tell (p = {curves.p:.2f}). A "
            f"curve that spans {curves.planted_size:.2f} of shift, as their means do, is found "
            f"{curves.detected:.0%} of the time when planted among them."
        )
    else:
        yield (
            f"The shift depends on position (p = {curves.p:.3f}), and BIC prefers the "
            f"{curves.best.replace('u_', 'U-')} curve, which is named "
            f"{curves.recovered[curves.best]:.0%} of the time when planted among these items."
        )
    if curves and curves.position_decay:
        decay = estimate(curves.position_decay)
        end = "early" if curves.position_decay.value > 0 else "late"
        yield f"The exponential's position_decay is {decay}, so it is steepest at the {end} end."
    if early := result.contrast("early_at_equal_distance"):
        yield (
            f"Taking away the fillers before the anchor changes the shift by {value_of(early, 3)}, "
            "and those between it and the question by "
            f"{value_of(result.contrast('near_at_equal_position'), 3)}. Both also shorten the "
            "text."
        )


def describe_controls(result: Anchored) -> Iterator[str]:
    def check(name: str) -> str:
        return value_of(result.check(name))

    if relevant := result.contrast("relevant"):
        yield (
            f"A number given as the truth has a shift of {value_of(relevant)}, which differs from "
            f"an irrelevant one's by {value_of(result.contrast('relevant_minus_irrelevant'))}. "
            f"The shift from no number to a high anchor is {check('high_over_none')}, and that "
            f"from a low anchor to no number is {check('none_over_low')}."
        )
    if apart := result.check("sampled_minus_exact_shift"):
        yield (
            f"Sampled replies give a shift of {check('sampled_shift')} and an index of "
            f"{check('sampled_index')}, with positions pooled. "
            f"{_compared('That shift', 'the exact one', apart)}"
        )


def describe_human_designs(result: Anchored) -> Iterator[str]:
    if contrast := result.contrast("before_minus_after"):
        items = several(contrast.items, "item")
        yield _compared(f"In {items}, the shift before the background", "after it", contrast)
    if contrast := result.contrast("load_by_position"):
        recall = " and ".join(number(row.value.value) for row in result.recall or [])
        compared = _compared(
            "Under a load of six digits, before minus after", "under two", contrast
        )
        yield (
            f"{compared} The model gives the short and long code back with probabilities of "
            f"{recall}."
        )
    if not result.with_background and {"background", "load"} & set(result.designs):
        yield "No item has a background, so the two human designs were not run."


def describe_attention(result: Anchored) -> Iterator[str]:
    if not (attention := result.attention):
        return

    def mean(kind: str) -> float:
        rows = matching(attention.positions, form="raw", source="answer", attention=kind)
        return sum(row.value.value for row in rows) / len(rows)

    ratio, null = (
        find(attention.privilege_ratio, form="raw", attention=x) for x in ("measured", "uniform")
    )
    yield (
        f"The answer token gives the number {mean('measured'):.2%} of its attention, where uniform "
        f"attention would give {mean('uniform'):.2%}. The privilege ratio, or the share of its "
        "privilege from all tokens that the anchor's sentence loses when it moves from first to "
        f"last, is {value_of(ratio)}. Under uniform attention it would be {value_of(null)}."
    )
    if attention.predicted_d is not None:
        yield f"At your scale, that ratio predicts d = {number(attention.predicted_d)}."


def describe_localisation(result: Anchored) -> Iterator[str]:
    if probe := result.probe:
        control = probe.baselines.get("untrained")
        against = f", against {number(control.score)} in an untrained network" if control else ""
        yield (
            "A number's size can be decoded at the answer token with an R² of "
            f"{number(*probe.r2)}, best in layer {probe.layer}{against}."
        )
    losses = matching(result.edits or (), edit="knockout_lost")
    if windows := matching(losses, head=None):
        top = max(windows, key=lambda x: x.value.value)
        whole = find(result.edits or [], edit="none", position=top.position)
        selected = ""
        if len(windows) > 1:
            selected = f" That is the lowest of {len(windows)} windows, and so leans low."
        yield (
            f"At position {top.position} the shift is {value_of(whole)}. Hiding the number in "
            f"{listed('layer', range(top.layer or 0, (top.last_layer or 0) + 1))} changes it by "
            f"{_as_change(top)}.{selected}"
        )
    if heads := [x for x in losses if x.head is not None]:
        each = "; ".join(f"{_as_change(x, 3)} for head {x.head} of layer {x.layer}" for x in heads)
        yield f"Hiding it from one of the heads that attend to it most changes the shift by {each}."


def _as_change(lost: Mean, digits: int = 2) -> str:
    """What is lost may be negative, so a sentence gives it as a change."""
    value, low, high = lost.value
    return number(-value, -high, -low, digits=digits)


def _compared(one: str, other: str, difference: Mean) -> str:
    size = value_of(difference, 3)
    if verdict := leaning(difference.value, "higher", "lower", "not detectably higher or lower"):
        return f"{one} is {verdict} than {other}: the difference is {size}."
    return f"{one}, minus {other}, is {size}, which cannot be tested."
