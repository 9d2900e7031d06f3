"""Patches in plain sentences."""

from collections.abc import Iterator

from beliefprobe.study.common.record import matching
from beliefprobe.study.common.text import capitalised, estimate, number, percent, with_and

from .result import PATCHED, Dominant, Mediated, Patches, Place, Slope, Tested

_CHANGES = {"flip": "one outcome flipped", "swap": "two outcomes' colours swapped"}
_PARTS = {"z": "head {}.{}", "attn_out": "the attention of layer {}", "mlp_out": "MLP {}"}
_CARRIED = 0.05  # a slope below which no lag is said to be carried


def describe_patches(result: Patches) -> Iterator[str]:
    yardstick = {
        "fitted": "the fitted model",
        "ideal": "an ideal observer",
        "readout": f"a linear readout of {result.target}",
    }[result.yardstick or ("ideal" if result.beta is None else "fitted")]
    yield (
        f"In {result.pairs} games with {_CHANGES[result.pairing]}, the text itself moves the "
        f"answer by {_share(result.text)} of what {yardstick} predicts. Rounding alone moves its "
        f"logits by about {result.noise:.1g}."
    )
    if result.delayed:
        yield (
            "Each answer is read one round after the last token that is patched, since a patch of "
            "the token that predicts would only swap one prediction for another."
        )
    yield from describe_inner(result)
    if last := result.calibration:
        yield (
            f"Patching the whole last layer at the {last.site} token gives {_share(last)}. "
            "That checks the method, and shows nothing more."
        )
    if result.untested:
        yield "These stored patches have no permutation test and no lag 0. Repeat `patch`."
    if result.mediation:
        yield describe_mediation(result.mediation, result.target)
        if result.mediation.dominant:
            yield describe_dominant(result.mediation.dominant, result.target)
    yield from filter(None, [describe_onset(result), describe_keeping(result)])


def describe_inner(result: Patches) -> Iterator[str]:
    """A sentence for each site at which heads or sublayers were patched."""
    for site, place in PATCHED.items():
        shares = [
            f"{_PARTS[result.hook].format(x.layer, x.head)} gives {_share(x)}"
            for x in matching(result.strongest, site=site)
        ]
        if shares:
            yield (
                f"Patched alone {place}, {with_and(shares)} of the predicted change. These are the "
                "largest in those same games."
            )


def describe_onset(result: Patches) -> str:
    if result.used_from is None:
        return ""
    return (
        f"Layer {result.used_from} is the first in which the subspace of {result.target} "
        "clearly carries more than a tenth of the predicted change."
    )


def describe_keeping(result: Patches) -> str:
    if not (found := result.keeping):
        return ""
    opening = {
        "kept": "The belief is kept as the evidence arrives",
        "looked up": "The evidence is looked up when the answer is asked for",
        "both": "The belief is partly kept as the evidence arrives, and partly looked up",
        None: "These patches do not show whether the belief is kept, or looked up when asked for",
    }[found.verdict]
    return (
        f"{opening}: {percent(found.share)} of a changed round's effect reaches the answer through "
        f"the rounds that come two or more after it, in {found.pairs} pairs of games."
    )


def describe_mediation(found: Mediated, h: str = "h") -> str:
    lags = ", ".join(
        f"{number(x.slope.value) if x.slope else 'none predicted'} at lag {x.lag}"
        for x in found.lags
    )
    return (
        f"Patching the subspace of {h} {_place(found)} gives {estimate(found.subspace)} of the "
        f"predicted change in the answer ({lags}). Separate games chose that place. A random "
        f"subspace gives {estimate(found.random)}, and the best of {found.permutations} that were "
        f"fitted to permuted {h} gives {estimate(found.permuted)}, so the margin is "
        f"{estimate(found.margin)}.{_caveat(found)}"
    )


def describe_dominant(found: Dominant, h: str = "h") -> str:
    return (
        f"{capitalised(_place(found))}, {h} is {found.variance:.0%} of all that varies, so a "
        f"subspace that is fitted to permuted {h} lies largely along {h} too. There, its subspace "
        f"carries {percent(found.share)} of the whole residual's effect, and all other directions "
        f"together carry {percent(found.rest)}.{_caveat(found)}"
    )


def _place(found: Place) -> str:
    return f"{PATCHED[found.site]} in layer {found.layer}"


def _caveat(found: Tested) -> str:
    if found.site not in ("answer", "prediction"):
        return " At that site the subspace may hold one round's evidence, and not yet the sum."
    if len(found.lags) == 1:
        return " Only the latest round was changed, so the subspace may hold that round alone."
    latest, *before = (x.slope.value for x in found.lags if x.slope)
    if latest > _CARRIED and before and sum(before) / len(before) < latest / 2:
        return " There, the subspace carries the latest round far more than the earlier ones."
    return ""


def _share(row: Slope) -> str:
    return estimate(row.slope) if row.slope else "an unknown share"
