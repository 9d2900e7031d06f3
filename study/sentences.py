"""Results in plain sentences, for the terminal and the report."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

BASELINES = {
    "shuffled": "shuffled games",
    "last_observation": "the last observation alone",
    "own_choices": "the model's own presses without their colours",
}


def number(value: float, *interval: float | None, digits: int = 2) -> str:
    """'0.31 (0.25 to 0.37)', or the value alone."""
    text, *ends = (
        f"{x:z.{digits}f}".replace("-", "−") for x in (value, *interval) if x is not None
    )
    return f"{text} ({ends[0]} to {ends[1]})" if ends else text


def percent(value: float, low: float, high: float) -> str:
    return f"{value:z.1%} ({100 * low:z.1f} to {100 * high:z.1f})".replace("-", "−")


def ranges(numbers: Sequence[int]) -> str:
    """[0, 1, 2, 5] -> '0–2, 5'."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def compare(best: dict[str, Any], baseline: str) -> str:
    level = side(best[f"gain_{baseline}_low"], best[f"gain_{baseline}_high"], 0)
    return f"{level} {BASELINES[baseline]} ({number(best[baseline])})"


def side(low: float, high: float, mark: float) -> str:
    return "above" if low > mark else "below" if high < mark else "not distinguishable from"


def describe_probe(best: dict[str, Any]) -> str:
    """For one row of a probe summary's `best`."""
    score = number(best["r2"], best["low"], best["high"])
    opening = f"At the {best['site']} token, {best['target']} has R² {score}."
    if best["low"] <= 0:  # Outscoring a baseline that overfits would mean nothing.
        return f"{opening} That does not show it to be decodable at any layer."
    comparisons = [compare(best, name) for name in BASELINES]
    return (
        f"{opening} That is {'; '.join(comparisons)}. The best layer is {best['layer']}; "
        f"tied with it: {ranges([n for n in best['tied_layers'] if n != best['layer']]) or 'none'}."
    )


def describe_privilege(shares: list[dict[str, Any]]) -> str:
    """For a privilege summary's `shares`. Attention from the answer token is the headline."""
    parts = {row["part"]: row for row in shares if row["source"] == "answer"}
    if not parts or parts["first"]["low"] is None:
        return "Too few answers see a first, a middle and a last round to compare them."

    def share(part: str) -> str:
        return number(*(parts[part][key] for key in ("value", "low", "high")))

    def level(part: str) -> str:
        gap = parts[f"{part}_minus_middle"]
        low, high = round(gap["low"], 2), round(gap["high"], 2)
        return "more than" if low > 0 else "less than" if high < 0 else "about as much as"

    return (
        f"Of the attention that the answer token pays to rounds, the first round gets "
        f"{share('first')} times its fair share, the middle rounds {share('middle')} and the last "
        f"{share('last')}. Token for token, the first round gets {level('first')} the middle "
        f"rounds, and the last round {level('last')} the middle rounds."
    )
