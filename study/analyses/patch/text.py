"""Patches and interventions in plain sentences, for the terminal and the report."""

from collections.abc import Iterator
from typing import Any

from beliefprobe.study.fit_sentences import obstacle, rate
from beliefprobe.study.sentences import Summary, estimate, number, with_and

PATCHED = {
    "outcome": "at the outcome token",
    "decision": "at the decision token",
    "answer": "at the answer token",
    "span": "from the outcome to the answer",
}
# A parameter is left alone if its whole change lies within this. For κ it is a share of its size.
_SLIGHT = {"beta": 0.02, "kappa": 0.1, "omega": 0.02}
_CARRIED = 0.05  # a slope below which no lag is said to be carried


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def describe_patches(summary: Summary) -> Iterator[str]:
    change = {"flip": "one outcome flipped", "swap": "two outcomes' colours swapped"}
    yardstick = "an ideal observer" if summary["beta"] is None else "the fitted model"
    yield (
        f"In {summary['pairs']} games with {change[summary['pairing']]}, the text itself moves the "
        f"answer by {_slope(summary['text'])} of what {yardstick} predicts. Rounding alone moves "
        f"its logits by about {summary['noise']:.1g}."
    )
    if summary["calibration"]:
        yield (
            f"Patching the whole last layer at the answer token gives "
            f"{_slope(summary['calibration'])}. That checks the method, and shows nothing more."
        )
    if not (found := summary["mediation"]):
        return
    if "margin" not in found:
        yield "These stored patches have no permutation test and no lag 0. Repeat `patch`."
        return
    yield describe_mediation(found)
    if found["dominant"]:
        yield describe_dominant(found["dominant"])


def describe_mediation(found: Summary) -> str:
    own, random, permuted, margin = (
        number(found[x], *found[f"{x}_interval"])
        for x in ("subspace", "random", "permuted", "margin")
    )
    return (
        f"Patching h's subspace {_place(found)} gives {own} of the predicted change in the answer "
        f"({_by_lag(found)}). Separate games chose that place. A random subspace gives {random}, "
        f"and the best of {found['permutations']} that were fitted to permuted h gives {permuted}, "
        f"so h's margin is {margin}.{_caveat(found)}"
    )


def describe_dominant(found: Summary) -> str:
    return (
        f"{capitalised(_place(found))}, h is {found['variance']:.0%} of all that varies, so a "
        "subspace that is fitted to permuted h lies largely along h too. There, h's subspace "
        f"carries {rate(found, 'share')} of the whole residual's effect, and all other directions "
        f"together carry {rate(found, 'rest')}.{_caveat(found)}"
    )


def _place(found: Summary) -> str:
    return f"{PATCHED[found['site']]} in layer {found['layer']}"


def _by_lag(found: Summary) -> str:
    def one(row: Summary) -> str:
        share = "none predicted" if row["slope"] is None else number(row["slope"])
        return f"{share} at lag {row['lag']}"

    return ", ".join(map(one, found["lags"]))


def _caveat(found: Summary) -> str:
    if found["site"] != "answer":
        return " At that site the subspace may hold one round's evidence, and not yet the sum."
    if len(found["lags"]) == 1:
        return " Only the latest round was changed, so the subspace may hold that round alone."
    latest, *earlier = (row["slope"] for row in found["lags"] if row["slope"] is not None)
    if latest > _CARRIED and earlier and sum(earlier) / len(earlier) < latest / 2:
        return " There, the subspace carries the latest round far more than the earlier ones."
    return ""


def _slope(row: Summary) -> str:
    return "an unknown share" if row["slope"] is None else estimate(row, of="slope")


def describe_intervention(result: Summary) -> Iterator[str]:
    conditions = result["conditions"]
    doses = [abs(x["dose"] or 0) for x in conditions]
    # Of a dose curve, the strongest dose: the positive one, if there are two.
    strongest = max(x["dose"] or 0 for x in conditions if abs(x["dose"] or 0) == max(doses))
    for row in (x for x in conditions if (x["dose"] or 0) == strongest):
        subject = f"As a control, {row['name']}" if row["control"] else capitalised(row["name"])
        dose = "" if row["dose"] is None else f", at a dose of {row['dose']:g},".replace("-", "−")
        yield f"{subject}{dose} {effects(result['before'], row)}.{_shift(result, row)}"
    if "over_control" in result:
        edit = {"fit": conditions[0]["fit"], "change": result["over_control"]}
        yield f"Compared with that control, the edit {effects(conditions[1]['fit'], edit)}."
    if not result["before"]["identified"]:
        yield "These games do not identify β without the edit, so β and κ are left out."
    if any(row["fit"]["identified"] and row["fit"].get("misfit") for row in conditions):
        yield (
            "Under an edit, no single leak describes the answers any more. So β there only sums "
            "up how the weights of the rounds have moved."
        )
    if result.get("last_layer"):
        yield "This includes the last layer, which feeds the logits directly and locates nothing."
    how = "played freely" if result["free"] else "replayed"
    yield (
        f"These are {result['games']:,} new games, {how} under each edit. Rounding alone moves the "
        f"answers' logits by about {result['noise']:.1g}."
    )


def _shift(result: Summary, row: Summary) -> str:
    if row.get("shift") is not None:
        own = result.get("predicted") and not row["control"]
        predicted = (
            f", where {number(result['predicted'] * row['dose'])} is predicted" if own else ""
        )
        shift = number(row["shift"], *row["shift_interval"])
        return f" Along that belief, the logits change by {shift}{predicted}."
    reached, answers = row["reached"], result["answers"]
    some = f" It reaches {reached:,} of the {answers:,} answers." * (reached < answers)
    if row["distance"] is None:
        return some
    whose = "Their" if some else "The answers'"
    return f"{some} {whose} logits move by {row['distance']:.2g}."


def effects(before: Summary, row: Summary) -> str:
    """Such as 'moves β from −0.30 to −0.10 (a change of …), and leaves κ_f and ω alone'."""
    after, change, clauses = row["fit"], row["change"], []
    if before["identified"] != after["identified"]:
        gains = [
            number(x["evidence_gain"], *x["evidence_gain_interval"], digits=3)
            for x in (before, after)
        ]
        lost, when = (after, "afterwards") if before["identified"] else (before, "at first")
        clauses.append(
            f"takes the evidence's gain from {' to '.join(gains)} nats (β is not identified "
            f"{when}: {obstacle(lost)})"
        )
    alone, unclear = [], []
    for symbol, (old, new, (low, high), slight) in _parameters(before, after, change).items():
        if low >= -slight and high <= slight:
            alone.append(symbol)
        elif low > 0 or high < 0:
            ends = " to ".join(number(x, digits=3) for x in (old, new))
            clauses.append(
                f"moves {symbol} from {ends}, by {number(new - old, low, high, digits=3)}"
            )
        else:
            unclear.append(symbol.partition(" of ")[0])
    clauses += [f"leaves {with_and(alone)} alone"] if alone else []
    clauses += [f"has no clear effect on {with_and(unclear)}"] if unclear else []
    return "; ".join(clauses)


def _parameters(before: Summary, after: Summary, change: Summary) -> dict[str, tuple[Any, ...]]:
    """By symbol: before, after, the change's interval, and what is slight. For ω, its worst."""
    found = {}
    kappa = _SLIGHT["kappa"] * max(abs(before["kappa_f"]), abs(before["kappa_s"]))
    scalars = {"beta": ("β", _SLIGHT["beta"]), "kappa_f": ("κ_f", kappa), "kappa_s": ("κ_s", kappa)}
    for name, (symbol, slight) in scalars.items():
        # Without an identified β, κ may only describe a habit.
        if change[name] is not None and before["identified"]:
            found[symbol] = before[name], after[name], change[f"{name}_interval"], slight
    for phase in "fs":
        name = f"omega_{phase}"
        ends = change[f"{name}_interval"]
        reach, button = max((max(map(abs, pair)), i) for i, pair in enumerate(ends))
        slight = reach <= _SLIGHT["omega"]
        symbol = f"ω_{phase}" + ("" if slight else f" of {chr(ord('A') + button)}")
        found[symbol] = before[name][button], after[name][button], ends[button], _SLIGHT["omega"]
    return found
