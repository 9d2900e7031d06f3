"""What an edit, or reasoning, does to a fit, in words."""

from typing import NamedTuple

from beliefprobe.stats import Estimate
from beliefprobe.study.common.text import estimate, number, with_and
from beliefprobe.study.store.fitted import Change, Parameters

from .text import obstacle

# A parameter is left alone if its whole change lies within this. For κ it is a share of its size.
_SLIGHT = {"beta": 0.02, "kappa": 0.1, "omega": 0.02}


class _Moved(NamedTuple):
    old: Estimate
    new: Estimate
    change: Estimate
    slight: float


def describe_change(before: Parameters, after: Parameters, change: Change) -> str:
    """Such as 'moves β from −0.30 to −0.10 (a change of …), and leaves κ_f and ω alone'."""
    clauses = []
    if before.identified != after.identified and not before.memory:
        gains = " to ".join(estimate(x.evidence_gain, 3) for x in (before, after))
        clauses.append(f"takes the evidence's gain from {gains} nats")
    elif before.identified != after.identified:
        gains = " to ".join(estimate(x.evidence_gain, 3) for x in (before, after))
        lost, when = (after, "afterwards") if before.identified else (before, "at first")
        clauses.append(
            f"takes the evidence's gain from {gains} nats (β is not identified {when}: "
            f"{obstacle(lost)})"
        )
    elif before.memory != after.memory:
        clauses.append(f"changes the memory from “{before.memory}” to “{after.memory}”")
    alone, unclear = [], []
    for symbol, (old, new, (_, low, high), slight) in _parameters(before, after, change).items():
        if low >= -slight and high <= slight:
            alone.append(symbol)
        elif low > 0 or high < 0:
            ends = " to ".join(number(x.value, digits=3) for x in (old, new))
            by = number(new.value - old.value, low, high, digits=3)
            clauses.append(f"moves {symbol} from {ends}, by {by}")
        else:
            unclear.append(symbol.partition(" of ")[0])
    if alone:
        clauses.append(f"leaves {with_and(alone)} alone")
    if unclear:
        clauses.append(f"has no clear effect on {with_and(unclear)}")
    return "; ".join(clauses)


def answer_name(fit: Parameters, index: int) -> str:
    """A button's letter; in any other task, the answer's number."""
    return chr(ord("A") + index) if fit.memory else f"answer {index}"


def _parameters(before: Parameters, after: Parameters, change: Change) -> dict[str, _Moved]:
    """By symbol. For each ω, the button that may have moved most."""
    found, fits = {}, (before, after, change)
    kappa = _SLIGHT["kappa"] * max(abs(x.value) for x in (before.kappa_f, before.kappa_s) if x)
    scalars = {"beta": ("β", _SLIGHT["beta"]), "kappa_f": ("κ_f", kappa), "kappa_s": ("κ_s", kappa)}
    for name, (symbol, slight) in scalars.items():
        # Without an identified β, κ may only describe a habit.
        old, new, moved = (getattr(x, name) for x in fits)
        if moved and before.identified:
            found[symbol] = _Moved(old, new, moved, slight)
    for phase in "fs" if change.omega_s else "f":
        old, new, moved = (getattr(x, f"omega_{phase}") for x in fits)
        reach, i = max((max(abs(x.low), abs(x.high)), i) for i, x in enumerate(moved))
        button = "" if reach <= _SLIGHT["omega"] else f" of {answer_name(before, i)}"
        found[f"ω_{phase}{button}"] = _Moved(old[i], new[i], moved[i], _SLIGHT["omega"])
    return found
