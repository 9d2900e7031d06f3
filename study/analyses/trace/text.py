"""Reasoning in plain sentences: the replies, their stages, and the shift between two runs."""

from collections.abc import Iterator, Mapping
from typing import Any

from beliefprobe.study.causal_sentences import effects
from beliefprobe.study.sentences import compare, estimate, find, matching, number, ranges, side

Summary = Mapping[str, Any]
_BEFORE = {"decision": "a press", "answer": "an answer"}
_KERNELS = {
    "behavioural": "in the answer",
    "encoded": "in the layer",
    "attentional": "by attention",
}


def describe_replies(replies: Summary) -> str:
    total = sum(replies[ending] for ending in ("stated", "forced", "none"))
    bare = f" {replies['thoughtless']:,} held no thought." * bool(replies["thoughtless"])
    return (
        f"Of {total:,} replies, {replies['stated']:,} stated a button, {replies['forced']:,} ran "
        f"out of budget and were forced to name one, and {replies['none']:,} named none and count "
        f"as invalid. The median has {replies['median_tokens']:,.0f} tokens.{bare}"
    )


def describe_stages(summary: Summary) -> Iterator[str]:
    for site in dict.fromkeys(row["site"] for row in summary["stages"]):
        for target in ("h", "p"):
            first, *_, last = matching(summary["stages"], site=site, target=target)
            if max(first["low"], last["low"]) <= 0:  # A change between two failures means nothing.
                yield (
                    f"In the thought before {_BEFORE[site]}, {target} is not shown to be decodable "
                    f"at either end: R² is {number(first['r2'])}, and then {number(last['r2'])}."
                )
                continue
            control = "untrained" if last.get("untrained") is not None else "last_and_own"
            yield (
                f"In the thought before {_BEFORE[site]}, R² for {target} goes from "
                f"{number(first['r2'])} to {number(last['r2'])}, {_change(last)}. There it is "
                f"{compare(last, control)}."
            )
        first, *_, last = matching(summary["forks"], site=site, measure="best")
        yield (
            "Forced to answer before that thought, the model's probability for a most probable "
            f"button, minus a blind guess's, is {estimate(first)}; after the thought it is "
            f"{number(last['value'])}, {_change(last)}."
        )


def describe_shift(summary: Summary) -> Iterator[str]:
    (base, before), (other, after) = summary["fits"].items()
    moved = effects(before, {"fit": after, "change": summary["change"]})
    yield f"Going from {base} to {other} {moved}."
    if lacking := [name for name, fit in summary["fits"].items() if not fit["identified"]]:
        yield f"β is not identified in {' or '.join(lacking)}, so it has no shift."
    if (success := summary["success"])["change"] is not None:
        yield (
            f"Success goes from {success['before']:.1%} to {success['after']:.1%}, a change of "
            f"{number(success['change'], *success['change_interval'])}."
        )
    for target in ("h", "p"):
        old, new, change = (
            find(summary["probes"], run=run, target=target) or {}
            for run in ("before", "after", "change")
        )
        if max(old["low"], new["low"]) <= 0:
            yield f"At the answer token, {target} is not shown to be decodable in either run."
            continue
        beyond = find(summary["probes"], run="beyond", target=target)
        yield (
            f"At the answer token, the best layer's R² for {target} goes from "
            f"{number(old['value'])} to {number(new['value'])}, a change of {estimate(change)}."
            + f" Less the change in untrained networks, it is {estimate(beyond)}."
            * bool(beyond)
        )
    if not find(summary["probes"], run="beyond"):
        words = "A thought's words" if summary.get("reasoning") else "Another text"
        yield f"{words} can raise R² in any network. Run `controls` on both runs to tell."
    if "target_beta" in summary:
        leak = number(summary["target_beta"])
        yield f"Both runs were probed for the same h: that of {base}, with β = {leak}."
    elif before["beta"] != after["beta"]:
        yield "This stored result probed each run for an h with its own β. Repeat `compare`."
    for kernel, place in _KERNELS.items():
        rows = matching(summary["kernels"], kernel=kernel, run="change")
        if rows := [row for row in rows if row["low"] is not None]:
            yield f"The weight of a round {place} {_lags(rows)}."
    if not summary["same_presses"]:
        yield "Each run made its own presses, and so saw other evidence. --replay holds it equal."


def _lags(rows: list[dict[str, Any]]) -> str:
    sides = {row["lag"]: side(row["low"], row["high"], 0) for row in rows}
    clauses = [
        f"{verb} at lag {ranges(lags)}"
        for name, verb in (("above", "rises"), ("below", "falls"))
        if (lags := [lag for lag, found in sides.items() if found == name])
    ]
    tested = f"of {len(rows)} lags, each tested alone"
    return f"{' and '.join(clauses)}, {tested}" if clauses else f"changes clearly at none {tested}"


def _change(row: Summary) -> str:
    return f"a change of {number(row['change'], row['change_low'], row['change_high'])}"
