"""In which precision a model ran, and how far that is from float32."""

from collections.abc import Mapping

from beliefprobe.errors.validation import Checked
from beliefprobe.study.common.record import Record

_EXACT = ("float32", "mixed-float32")


class Rounding(Checked):
    """A precision's errors against float32, in a trial. See docs/engine.md."""

    probability: float
    activations: float
    negligible: bool

    def __str__(self) -> str:
        return (
            f"probabilities were off by a median of {self.probability:.2g}, and the differences "
            f"between the activations of similar texts by {self.activations:.0%} of their size"
        )


class RanIn(Record):
    """These keys of the JSON of a command that has loaded a model."""

    dtype: str = "float32"
    rounding: dict[str, Rounding] = {}  # by each precision that was tried

    def precision(self) -> list[str]:
        """No sentence for float32 that was taken without a trial."""
        if self.dtype == "float32" and not self.rounding:
            return []
        return [describe_precision(self.dtype, self.rounding)]


def describe_precision(dtype: str, rounding: Mapping[str, Rounding]) -> str:
    ran = f"The model ran in {dtype}"
    if dtype in _EXACT and not rounding:
        return f"{ran}."
    if dtype in _EXACT:
        name = min(rounding, key=lambda tried: rounding[tried].activations)
        return f"{ran}, because a trial found {name} too coarse: {rounding[name]}."
    if dtype not in rounding:
        return f"{ran}. Its error against float32 was not measured, and can change the results."
    verdict = "too small to matter" if rounding[dtype].negligible else "enough to change results"
    return f"{ran}. In a trial against float32, {rounding[dtype]}. That is {verdict}."
