"""The result of `probe`, and a probe's score beside its baselines wherever one is reported."""

from collections.abc import Mapping
from typing import NamedTuple

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record, find
from beliefprobe.study.common.text import number, side
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.targets import Site

OWN = "activations"  # the model's, among those of its controls
HEADLINE: tuple[Site, str] = ("answer", "h")  # Fixed, so that nothing is picked after the fact.
BASELINES = {
    "shuffled": "shuffled games",
    "last_observation": "the last observation alone",
    "own_choices": "the model's own presses without their colours",
    "last_and_own": "the last observation and own presses together",
    "untrained": "an untrained network",
    "irrelevant": "this model under an irrelevant instruction",
}


class Baseline(NamedTuple):
    score: float
    gain: Estimate  # the probe's over it


class Scored(Record):
    """A row of a table of probes, at their best layer."""

    layer: int

    @property
    def baselines(self) -> dict[str, Baseline]:
        """Those that were measured."""
        row = self.model_extra or {}
        return {
            name: Baseline(
                score, Estimate(*(row[f"gain_{name}{x}"] for x in ("", "_low", "_high")))
            )
            for name, score in row.items()
            if score is not None and f"gain_{name}" in row
        }

    def versus(self, baseline: str, names: Mapping[str, str] = BASELINES) -> str:
        """Such as 'above shuffled games (0.01)'."""
        score, gain = self.baselines[baseline]
        return f"{side(gain)} {names[baseline]} ({number(score)})"

    def versus_all(self, names: Mapping[str, str] = BASELINES) -> str:
        return "; ".join(self.versus(name, names) for name in names if name in self.baselines)


class Decoded(Scored):
    r2: Estimate


class Best(Decoded):
    site: Site
    target: str
    head: int | None = None
    tied_layers: list[int]


class Classified(Scored):
    site: str
    target: str
    accuracy: Estimate


class Twins(Record):
    pairs: int
    contrast: float
    slope: Estimate | None  # None if reordering does not move h


class Probes(Result):
    folder = "probe"
    best: list[Best]
    accuracy: list[Classified] = []
    twins: Twins | None = None
    latest: dict[str, list[str]] = {}  # the sites and targets of the last call
    saved: list[str] = []


def headline(run: Run) -> Best | None:
    """The stored probe on which the claims rest."""
    probes, (site, target) = Probes.of(run), HEADLINE
    return find(probes.best, site=site, target=target) if probes else None
