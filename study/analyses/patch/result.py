"""The result of `patch`. See docs/interventions.md."""

from typing import Literal

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record

PATCHED = {
    "outcome": "at the outcome token",
    "decision": "at the decision token",
    "answer": "at the answer token",
    "prediction": "at the prediction token",
    "span": "from the outcome to the answer",
}


class Slope(Record):
    """Of the observed change on the predicted one. None where no change is predicted."""

    slope: Estimate | None
    lag: int = 0


class Place(Record):
    site: str
    layer: int


class Calibration(Place, Slope):
    """The whole last layer at the answer token."""


class Tested(Place):
    pairs: int
    lags: list[Slope]


class Dominant(Tested):
    """Where h is most of what varies: the subspace's and the rest's shares of the whole effect."""

    variance: float
    whole: Estimate
    share: Estimate
    rest: Estimate


class Mediated(Tested):
    """h's subspace against a random one, and against those that are fitted to permuted h."""

    subspace: Estimate
    random: Estimate
    permuted: Estimate
    lead: Estimate
    margin: Estimate
    permutations: int
    dominant: Dominant | None


class Keeping(Record):
    """The share of a changed round's effect that the answer reads from later rounds' tokens."""

    pairs: int
    share: Estimate
    verdict: Literal["kept", "looked up", "both"] | None


class PartSlope(Place, Slope):
    head: int | None = None


class Patches(Result):
    folder = "patch"
    beta: float | None
    target: str = "h"
    hook: str = "resid_post"
    strongest: list[PartSlope] = []  # inside the blocks: the largest few at each site
    yardstick: Literal["fitted", "ideal", "readout"] | None = None  # what predicts the changes
    delayed: bool = False  # whether answers are read a round after the last token that is patched
    used_from: int | None = None  # the first layer whose subspace clearly carries over a tenth
    agreement: Estimate | None = None  # the share of the text's effects that is predicted
    keeping: Keeping | None = None
    pairs: int
    pairing: Literal["flip", "swap"]
    noise: float
    text: Slope
    calibration: Calibration | None
    mediation: Mediated | None
    untested: Place | None = None  # the choice of a release that had no permutation test

    @property
    def name(self) -> str:
        """Of its figure, if it is of heads or sublayers."""
        return f"patch_{self.hook}" + ("" if self.target == "h" else f"_{self.target}")
