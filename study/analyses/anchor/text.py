"""The results of `anchor` in plain sentences, for the terminal and the report."""

from collections.abc import Iterator

from beliefprobe.study.sentences import (
    Summary,
    estimate,
    find,
    leaning,
    listed,
    matching,
    number,
    several,
)

LOW_MASS = 0.5


def describe_all(result: Summary) -> Iterator[str]:
    yield from describe_reading(result)
    if result["overall"]:
        yield from describe_anchoring(result)
        yield from describe_controls(result)
        yield from describe_positions(result)
        yield from describe_human_designs(result)
        yield from describe_attention(result)
        yield from describe_localisation(result)


def describe_reading(result: Summary) -> Iterator[str]:
    """What was left out, or is not as planned."""
    samples, unread = result["samples"], result["unread"]
    yield f"Of {samples:,} sampled replies, {unread:,} ({unread / samples:.0%}) could not be read."
    if result["unusable"]:
        yield (
            f"{result['unusable']} of the {result['items']} items are left out, as too few of the "
            "model's replies to them open with a number."
        )
    if result["calibrated"] is not None and (left := result["items"] - result["calibrated"]):
        yield f"{left} of the items could not be calibrated, and keep their given anchors."
    if reached := result["percentiles"]:
        yield (
            f"On average, the anchors lie at percentiles {100 * reached[0]:.0f} and "
            f"{100 * reached[1]:.0f} of the model's own estimates. The nearer they are, the more "
            "they magnify the index."
        )
    if result["unmatched"]:
        yield (
            f"In {result['unmatched']} of the items the two anchors differ in their number of "
            "tokens. Those items are not patched."
        )
    if result["items"] - result["unusable"] == 1:
        yield "One item gives no interval, so no effect can be told from none."


def describe_anchoring(result: Summary) -> Iterator[str]:
    overall, checks = result["overall"], result["checks"]
    effect = leaning(overall["shift"], "raises", "lowers", "does not detectably move") or "may move"
    yield (
        f"Over {several(overall['shift']['items'], 'item')}, a high anchor in place of a low one "
        f"{effect} the estimate. The shift is {estimate(overall['shift'])}, or d = "
        f"{estimate(overall['d'])}, and the anchoring index is {estimate(overall['index'])}."
    )
    yield (
        f"A share of {estimate(overall['copying'])} of the estimates equal the anchor. Less their "
        f"share when the other anchor is shown, that is {estimate(overall['excess_copying'])}. "
        "Without either anchor's own value, the shift is "
        f"{estimate(overall.get('shift_without_copies'))} "
        f"and the index {estimate(overall.get('index_without_copies'))}."
    )
    yield (
        f"An estimate holds {estimate(overall['information'], 3)} nats about its anchor, of at "
        f"most 0.693. Rounding alone gives {estimate(checks.get('noise_information'), 4)} nats, "
        f"and moves an item's shift by {estimate(checks.get('noise_shift'), 3)}."
    )
    if overall["mass"]["value"] < LOW_MASS:
        yield (
            f"Only {overall['mass']['value']:.0%} of this model's replies open with a number that "
            "can be read, and all figures describe those alone."
        )


def describe_positions(result: Summary) -> Iterator[str]:
    if not (contrast := _contrast(result, "early_minus_late")):
        return
    yield _compared("With the anchor in the first half, the shift", "in the second", contrast)
    if not (curves := result["curves"].get("shift")):
        yield "A position curve needs at least 6 items."
    elif curves["best"] == "flat":
        yield (
            f"The position curve is flat, as far as these items tell (p = {curves['p']:.2f}). A "
            f"curve that spans {curves['planted_size']:.2f} of shift, as their means do, is found "
            f"{curves['detected']:.0%} of the time when planted among them."
        )
    else:
        yield (
            f"The shift depends on position (p = {curves['p']:.3f}), and BIC prefers the "
            f"{curves['best'].replace('u_', 'U-')} curve, which is named "
            f"{curves['recovered'][curves['best']]:.0%} of the time when planted among these items."
        )
    if curves and curves["position_decay"]:
        decay = number(curves["position_decay"], *curves["position_decay_interval"])
        end = "early" if curves["position_decay"] > 0 else "late"
        yield f"The exponential's position_decay is {decay}, so it is steepest at the {end} end."
    if early := _contrast(result, "early_at_equal_distance"):
        yield (
            f"Taking away the fillers before the anchor changes the shift by {estimate(early, 3)}, "
            "and those between it and the question by "
            f"{estimate(_contrast(result, 'near_at_equal_position'), 3)}. Both also shorten the "
            "text."
        )


def describe_controls(result: Summary) -> Iterator[str]:
    checks = result["checks"]
    if relevant := _contrast(result, "relevant"):
        yield (
            f"A number given as the truth has a shift of {estimate(relevant)}, which differs from "
            f"an irrelevant one's by {estimate(_contrast(result, 'relevant_minus_irrelevant'))}. "
            f"The shift from no number to a high anchor is {estimate(checks.get('high_over_none'))}"
            f", and that from a low anchor to no number is {estimate(checks.get('none_over_low'))}."
        )
    if apart := checks.get("sampled_minus_exact_shift"):
        yield (
            f"Sampled replies give a shift of {estimate(checks['sampled_shift'])} and an index of "
            f"{estimate(checks['sampled_index'])}, with positions pooled. "
            f"{_compared('That shift', 'the exact one', apart)}"
        )


def describe_human_designs(result: Summary) -> Iterator[str]:
    if contrast := _contrast(result, "before_minus_after"):
        items = several(contrast["items"], "item")
        yield _compared(f"In {items}, the shift before the background", "after it", contrast)
    if contrast := _contrast(result, "load_by_position"):
        recall = " and ".join(number(row["value"]) for row in result["recall"])
        compared = _compared(
            "Under a load of six digits, before minus after", "under two", contrast
        )
        yield (
            f"{compared} The model gives the short and long code back with probabilities of "
            f"{recall}."
        )
    if not result["with_background"] and {"background", "load"} & set(result["designs"]):
        yield "No item has a background, so the two human designs were not run."


def describe_attention(result: Summary) -> Iterator[str]:
    if not (attention := result["attention"]):
        return

    def mean(kind: str) -> float:
        rows = matching(attention["positions"], form="raw", source="answer", attention=kind)
        return sum(row["value"] for row in rows) / len(rows)

    ratio, null = (
        find(attention["privilege_ratio"], form="raw", attention=x) for x in ("measured", "uniform")
    )
    yield (
        f"The answer token gives the number {mean('measured'):.2%} of its attention, where uniform "
        f"attention would give {mean('uniform'):.2%}. The privilege ratio, or the share of its "
        "privilege from all tokens that the anchor's sentence loses when it moves from first to "
        f"last, is {estimate(ratio)}. Under uniform attention it would be {estimate(null)}."
    )
    if attention["predicted_d"] is not None:
        yield f"At your scale, that ratio predicts d = {number(attention['predicted_d'])}."


def describe_localisation(result: Summary) -> Iterator[str]:
    if probe := result["probe"]:
        untrained = (
            f", against {number(probe['untrained'])} in an untrained network"
            if "untrained" in probe
            else ""
        )
        yield (
            "A number's size can be decoded at the answer token with an R² of "
            f"{estimate(probe, of='r2')}, best in layer {probe['layer']}{untrained}."
        )
    losses = matching(result["edits"] or (), edit="knockout_lost")
    if windows := matching(losses, head=None):
        top = max(windows, key=lambda x: x["value"])
        whole = find(result["edits"], edit="none", position=top["position"])
        selected = ""
        if len(windows) > 1:
            selected = f" That is the lowest of {len(windows)} windows, and so leans low."
        yield (
            f"At position {top['position']} the shift is {estimate(whole)}. Hiding the number in "
            f"{listed('layer', range(top['layer'], top['last_layer'] + 1))} changes it by "
            f"{_as_change(top)}.{selected}"
        )
    if heads := [x for x in losses if x["head"] is not None]:
        each = "; ".join(
            f"{_as_change(x, 3)} for head {x['head']} of layer {x['layer']}" for x in heads
        )
        yield f"Hiding it from one of the heads that attend to it most changes the shift by {each}."


def _as_change(lost: Summary, digits: int = 2) -> str:
    """What is lost may be negative, so a sentence gives it as a change."""
    signed = (lost[name] and -lost[name] for name in ("value", "high", "low"))
    return number(*signed, digits=digits)


def _contrast(result: Summary, name: str) -> Summary | None:
    return find(result["contrasts"], contrast=name, measure="shift")


def _compared(one: str, other: str, difference: Summary) -> str:
    if not (verdict := leaning(difference, "higher", "lower", "not detectably higher or lower")):
        return f"{one}, minus {other}, is {estimate(difference, 3)}, which cannot be tested."
    return f"{one} is {verdict} than {other}: the difference is {estimate(difference, 3)}."
