"""In which precision a model ran, and how far that is from float32, in words."""

from collections.abc import Mapping
from typing import Any

_EXACT = ("float32", "mixed-float32")


def describe(dtype: str, rounding: Mapping[str, Mapping[str, Any]]) -> str:
    """`rounding` has the errors of each precision that was tried, as the manifest holds them."""
    ran = f"The model ran in {dtype}"
    if dtype in _EXACT and not rounding:
        return f"{ran}."
    if dtype in _EXACT:
        name, best = min(rounding.items(), key=lambda tried: tried[1]["activations"])
        return f"{ran}, because a trial found {name} too coarse: {_errors(best)}."
    if dtype not in rounding:
        return f"{ran}. Its error against float32 was not measured, and can change the results."
    verdict = "too small to matter" if rounding[dtype]["negligible"] else "enough to change results"
    return f"{ran}. In a trial against float32, {_errors(rounding[dtype])}. That is {verdict}."


def _errors(found: Mapping[str, Any]) -> str:
    return (
        f"probabilities were off by a median of {found['probability']:.2g}, and the differences "
        f"between the activations of similar texts by {found['activations']:.0%} of their size"
    )
