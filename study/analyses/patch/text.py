"""Patches in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.text import capitalised, estimate, number, percent

from .result import PATCHED, Dominant, Mediated, Patches, Place, Slope, Tested

_CHANGES = {"flip": "one outcome flipped", "swap": "two outcomes' colours swapped"}
_CARRIED = 0.05  # a slope below which no lag is said to be carried


def describe_patches(result: Patches) -> Iterator[str]:
    yardstick = "an ideal observer" if result.beta is None else "the fitted model"
    yield (
        f"In {result.pairs} games with {_CHANGES[result.pairing]}, the text itself moves the "
        f"answer by {_share(result.text)} of what {yardstick} predicts. Rounding alone moves its "
        f"logits by about {result.noise:.1g}."
    )
    if last := result.calibration:
        yield (
            f"Patching the whole last layer at the answer token gives {_share(last)}. "
            "That checks the method, and shows nothing more."
        )
    if result.untested:
        yield "These stored patches have no permutation test and no lag 0. Repeat `patch`."
    if result.mediation:
        yield describe_mediation(result.mediation)
        if result.mediation.dominant:
            yield describe_dominant(result.mediation.dominant)


def describe_mediation(found: Mediated) -> str:
    lags = ", ".join(
        f"{number(x.slope.value) if x.slope else 'none predicted'} at lag {x.lag}"
        for x in found.lags
    )
    return (
        f"Patching h's subspace {_place(found)} gives {estimate(found.subspace)} of the predicted "
        f"change in the answer ({lags}). Separate games chose that place. A random subspace gives "
        f"{estimate(found.random)}, and the best of {found.permutations} that were fitted to "
        f"permuted h gives {estimate(found.permuted)}, so h's margin is {estimate(found.margin)}."
        f"{_caveat(found)}"
    )


def describe_dominant(found: Dominant) -> str:
    return (
        f"{capitalised(_place(found))}, h is {found.variance:.0%} of all that varies, so a "
        "subspace that is fitted to permuted h lies largely along h too. There, h's subspace "
        f"carries {percent(found.share)} of the whole residual's effect, and all other directions "
        f"together carry {percent(found.rest)}.{_caveat(found)}"
    )


def _place(found: Place) -> str:
    return f"{PATCHED[found.site]} in layer {found.layer}"


def _caveat(found: Tested) -> str:
    if found.site != "answer":
        return " At that site the subspace may hold one round's evidence, and not yet the sum."
    if len(found.lags) == 1:
        return " Only the latest round was changed, so the subspace may hold that round alone."
    latest, *before = (x.slope.value for x in found.lags if x.slope)
    if latest > _CARRIED and before and sum(before) / len(before) < latest / 2:
        return " There, the subspace carries the latest round far more than the earlier ones."
    return ""


def _share(row: Slope) -> str:
    return estimate(row.slope) if row.slope else "an unknown share"
