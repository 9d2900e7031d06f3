"""Results in plain sentences, for the terminal and the report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

Summary = dict[str, Any]  # a command's JSON, or a part of it
BASELINES = {
    "shuffled": "shuffled games",
    "last_observation": "the last observation alone",
    "own_choices": "the model's own presses without their colours",
    "last_and_own": "the last observation and own presses together",
    "untrained": "an untrained network",
    "irrelevant": "this model under an irrelevant instruction",
}
HOOK_TITLES = {"attn_out": "Attention's output", "mlp_out": "The MLP's output", "z": "Single heads"}
_CODES = {
    "last observation": "holds little but the last observation",
    "separate rounds": "keeps the rounds that it holds apart",
    "counts": "adds the rounds up with equal weights, as counts would",
    "accumulator": "holds one accumulator, which weighs the rounds by their order",
    "undetermined": "has no code that these games can name",
}


def number(value: float, *interval: float | None, digits: int = 2) -> str:
    """'0.31 (0.25 to 0.37)', or the value alone."""
    text, *ends = (
        f"{x:z.{digits}f}".replace("-", "−") for x in (value, *interval) if x is not None
    )
    return f"{text} ({ends[0]} to {ends[1]})" if ends else text


def estimate(row: Mapping[str, Any] | None, digits: int = 2, *, of: str = "value") -> str:
    """A row's value, with its low and high, as a `number`."""
    return number(row[of], row["low"], row["high"], digits=digits) if row else "unknown"


def leaning(row: Mapping[str, Any], above: str, below: str, neither: str) -> str | None:
    """By the side of zero on which the row's interval lies. None if it has none."""
    if row["low"] is None:
        return None
    return above if row["low"] > 0 else below if row["high"] < 0 else neither


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def matching(rows: Iterable[Summary], **labels: Any) -> list[Summary]:
    return [row for row in rows if labels.items() <= row.items()]


def find(rows: Iterable[Summary], **labels: Any) -> Summary | None:
    return next(iter(matching(rows, **labels)), None)


def percent(value: float, low: float, high: float) -> str:
    return f"{value:z.1%} ({100 * low:z.1f} to {100 * high:z.1f})".replace("-", "−")


def ranges(numbers: Sequence[int]) -> str:
    """[0, 1, 2, 5] -> '0–2, 5'."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def listed(kind: str, numbers: Sequence[int]) -> str:
    """Such as 'layer 4', or 'layers 4–8'."""
    return f"{kind}{'s' * (len(numbers) > 1)} {ranges(numbers)}"


def with_and(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def compare(best: Mapping[str, Any], baseline: str, names: Mapping[str, str] = BASELINES) -> str:
    level = side(best[f"gain_{baseline}_low"], best[f"gain_{baseline}_high"], 0)
    return f"{level} {names[baseline]} ({number(best[baseline])})"


def side(low: float, high: float, mark: float) -> str:
    return "above" if low > mark else "below" if high < mark else "not distinguishable from"


def describe_probes(summary: Summary) -> Iterator[str]:
    for best in summary["best"]:
        score = estimate(best, of="r2")
        opening = f"At the {best['site']} token, {best['target']} has R² {score}."
        if best["low"] <= 0:  # Outscoring a baseline that overfits would mean nothing.
            yield f"{opening} That does not show it to be decodable at any layer."
        elif "head" in best:
            place = f"The best is head {best['head']} of layer {best['layer']}."
            yield f"{opening} {_comparisons(best)} {place}"
        else:
            tied = ranges([n for n in best["tied_layers"] if n != best["layer"]]) or "none"
            place = f"The best layer is {best['layer']}; tied with it: {tied}."
            yield f"{opening} {_comparisons(best)} {place}"
    for best in summary.get("accuracy", []):
        score = estimate(best, of="accuracy")
        yield (
            f"At the {best['site']} token, a classifier names a most probable button with accuracy "
            f"{score}. {_comparisons(best)}"
        )


def _comparisons(best: Summary) -> str:
    return f"That is {'; '.join(compare(best, x) for x in BASELINES if best.get(x) is not None)}."


def describe_kernels(summary: Summary) -> Iterator[str]:
    def figure(kernel: str, name: str) -> str:
        value, ends = summary[kernel][name], summary[kernel][f"{name}_interval"]
        return "unknown" if value is None else number(value, *ends)

    def shape(kernel: str) -> str:
        if (misfit := summary[kernel]["misfit"]) is None:
            return ""
        miss = f"misses the intervals by {misfit:.0%}"
        if summary[kernel]["leak"] is None:
            return f" No single leak describes it: the closest {miss}."
        return f" The closest leak is {figure(kernel, 'leak')}, and {miss}."

    if not summary["behavioural"]:
        yield "There is no behavioural kernel: too few outcomes were flipped, or none."
    else:
        yield (
            f"Turning a GREEN into a RED moves its button's logit by "
            f"{figure('behavioural', 'mean')} on average.{shape('behavioural')}"
        )
    if not (encoded := summary["encoded"]):
        yield "No round has enough varied games for an encoded kernel."
    else:
        ends = encoded["variance_interval"]
        share = f"the evidence explains {percent(encoded['variance'], *ends)} of its variance"
        if encoded["code"] == "nothing":
            yield f"Layer {summary['layer']} shows no clear kernel: {share}."
        else:
            yield (
                f"Layer {summary['layer']} {_CODES[encoded['code']]}; {share}. The rank-one share "
                f"is {figure('encoded', 'rank_one')}, and the alignment of neighbouring rounds "
                f"{figure('encoded', 'alignment')}.{shape('encoded')}"
            )
    if not summary["attentional"]:
        causes = {
            True: ": too few answers attend to two rounds or more",
            False: ", as this run recorded no attention",
            None: "",
        }
        yield f"There is no attentional kernel{causes[summary.get('attention')]}."
    else:
        yield f"Attention is not influence, and has a kernel of its own.{shape('attentional')}"


def describe_transfer(summary: Summary) -> Iterator[str]:
    for axis, rows in summary["matrices"].items():
        first, names = rows[0], list(dict.fromkeys(row["train"] for row in rows))
        held = [f"the {first['site']} token"] * (axis != "sites")
        held += [f"layer {first['layer']}"] * (axis != "layers")
        opening = f"Across {axis}, for {first['target']} at {' in '.join(held)}"
        same, other = (
            [x["r"] for x in rows if (x["train"] == x["test"]) is own] for own in (True, False)
        )
        elsewhere = f", and {_spread(other)} in the others" if other else ""
        listed = "; ".join(f"{i} is {name}" for i, name in enumerate(names, 1))
        key = f" In the figure, {listed}." if axis == "wordings" else ""
        yield f"{opening}: a probe correlates {_spread(same)} in its own condition{elsewhere}.{key}"


def _spread(values: Sequence[float]) -> str:
    low, high = number(min(values)), number(max(values))
    return low if low == high else f"from {low} to {high}"


def describe_privilege(shares: list[Summary]) -> str:
    """For a privilege summary's `shares`. Attention from the answer token is the headline."""
    parts = {row["part"]: row for row in shares if row["source"] == "answer"}
    if not parts or parts["first"]["low"] is None:
        return "Too few answers see a first, a middle and a last round to compare them."

    first, middle, last = (estimate(parts[part]) for part in ("first", "middle", "last"))

    def level(part: str) -> str:
        gap = parts[f"{part}_minus_middle"]
        low, high = round(gap["low"], 2), round(gap["high"], 2)
        return "more than" if low > 0 else "less than" if high < 0 else "about as much as"

    return (
        f"Of the attention that the answer token pays to rounds, the first round gets {first} "
        f"times its fair share, the middle rounds {middle} and the last {last}. Token for token, "
        f"the first round gets {level('first')} the middle rounds, and the last round "
        f"{level('last')} the middle rounds."
    )
