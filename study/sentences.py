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
    chance = 1 / len(fit["omega_f"])
    low, high = fit["success_interval"]
    level = _side(low, high, chance)
    return (
        f"It named the biased button in {rate('success')} of {fit['games']:,} games, which is "
        f"{level} chance ({chance:.0%}). An ideal observer of the same presses scores "
        f"{rate('ideal_success')}. {invalid}"
    )


def describe_memory(fit: dict[str, Any]) -> str:
    if not fit["identified"]:
        cause = "the answers do not follow the evidence, so they show no memory of it"
        if fit["evidence_gain_interval"][1] > fit["floor"]:
            cause = "these games are too few to tell whether the answers follow the evidence"
        return f"β is not identified: {cause}. It is held at 0, so h is the ideal memory."
    whole, answers = ((fit[x], *fit[f"{x}_interval"]) for x in ("beta", "beta_from_answers"))
    # A direction is named only if both fits show it, at the precision that is printed.
    low, high = round(min(whole[1], answers[1]), 3), round(max(whole[2], answers[2]), 3)
    if low > 0:
        meaning = "Late evidence counts for more than early evidence (recency)."
    elif high < 0:
        meaning = "Early evidence counts for more than late evidence (primacy)."
    else:
        meaning = "Together they do not show that early or late evidence counts for more."
    sentence = (
        f"The memory leak β is {number(*whole, digits=3)}; from the answers alone, allowing for "
        f"repeated presses, it is {number(*answers, digits=3)}. {meaning}"
    )
    if fit["kappa_f_interval"][1] < 0:
        sentence += " But κ_f is negative: the answers run against the evidence."
    return sentence


def compare(best: dict[str, Any], baseline: str) -> str:
    level = _side(best[f"gain_{baseline}_low"], best[f"gain_{baseline}_high"], 0)
    return f"{level} {BASELINES[baseline]} ({number(best[baseline])})"


def _side(low: float, high: float, mark: float) -> str:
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


def describe_weights(fit: dict[str, Any]) -> str:
    scalars = {"kappa_s": "κ_s", "kappa_f": "κ_f", "log_theta": "log θ"}
    parts = [
        f"{symbol} = {number(fit[name], *fit[f'{name}_interval'], digits=3)}"
        for name, symbol in scalars.items()
        if fit[name] is not None
    ]
    parts += [f"ω_{x} = {', '.join(map(number, fit[f'omega_{x}']))}" for x in "sf"]
    return ("" if fit["identified"] else "With β at 0: ") + "; ".join(parts) + "."
