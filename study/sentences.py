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
    return f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def ranges(numbers: Sequence[int]) -> str:
    """[0, 1, 2, 5] -> '0–2, 5'."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def describe_play(fit: dict[str, Any]) -> str:
    def rate(name: str) -> str:
        return percent(fit[name], *fit[f"{name}_interval"])

    invalid = f"Of its presses, {rate('invalid')} were invalid."
    if fit["success"] is None:
        return f"The biased buttons are not given, so success is unknown. {invalid}"
    chance, (low, high) = 1 / len(fit["omega_f"]), fit["success_interval"]
    level = "above" if low > chance else "below" if high < chance else "not distinguishable from"
    return (
        f"It named the biased button in {rate('success')} of {fit['games']:,} games, which is "
        f"{level} chance ({chance:.0%}). An ideal observer of the same presses scores "
        f"{rate('ideal_success')}. {invalid}"
    )


def describe_memory(fit: dict[str, Any]) -> str:
    if not fit["identified"]:
        return (
            "β is not identified: with no evidence shown to be in use, there is no memory of it "
            "to measure. Here h means the ideal state at β = 0, not a fitted one."
        )
    low, high = fit["beta_interval"]
    # A direction is named only if it shows at the precision that is printed.
    if round(low, 3) > 0:
        meaning = "late evidence counts for more than early evidence (recency)"
    elif round(high, 3) < 0:
        meaning = "early evidence counts for more than late evidence (primacy)"
    else:
        meaning = "the interval includes 0, at which all rounds count equally"
    sentence = f"The memory leak β is {number(fit['beta'], low, high, digits=3)}: {meaning}."
    if fit["kappa_f"] < 0:
        sentence += " But κ_f is negative: the answers run against the evidence."
    return sentence


def describe_probe(best: dict[str, Any]) -> str:
    """For one row of a probe summary's `best`."""
    score = number(best["r2"], best["low"], best["high"])
    opening = f"At the {best['site']} token, {best['target']} has R² {score}."
    if best["low"] <= 0:  # Outscoring a baseline that overfits would mean nothing.
        return f"{opening} That does not show it to be decodable at any layer."
    comparisons = []
    for name, label in BASELINES.items():
        low, high = best[f"gain_{name}_low"], best[f"gain_{name}_high"]
        level = "above" if low > 0 else "below" if high < 0 else "not distinguishable from"
        comparisons.append(f"{level} {label} ({number(best[name])})")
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


def describe_weights(fit: dict[str, Any]) -> str:
    scalars = {"kappa_s": "κ_s", "kappa_f": "κ_f", "log_theta": "log θ"}
    parts = [
        f"{symbol} = {number(fit[name], *fit[f'{name}_interval'], digits=3)}"
        for name, symbol in scalars.items()
        if fit[name] is not None
    ]
    parts += [f"ω_{x} = {', '.join(map(number, fit[f'omega_{x}']))}" for x in "sf"]
    return "; ".join(parts) + "."
