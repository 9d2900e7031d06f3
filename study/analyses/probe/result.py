"""The result of `probe`, and a probe's score beside its baselines wherever one is reported."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record, find
from beliefprobe.study.common.tables import records, where
from beliefprobe.study.common.text import number, side
from beliefprobe.study.store.run import Run

OWN = "activations"  # the model's, among those of its controls
_APPEARS = 0.1  # of R², over the untrained network's
BASELINES = {
    "shuffled": "shuffled games",
    "last_observation": "the last observation alone",
    "own_choices": "the presses without their colours",
    "last_and_own": "the last observation and the presses together",
    "last_symbols": "the last three symbols",
    "next_token": "the ideal prediction of the next token",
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
    site: str
    target: str
    head: int | None = None
    tied_layers: list[int]
    appears: int | None = None  # see `appearance`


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
    twins: Twins | None = None  # for h
    latest: dict[str, list[str]] = {}  # the sites and targets of the last call
    saved: list[str] = []
    estimator: str | None = None  # if it is not the ridge

    def twins_for(self, target: str) -> Twins | None:
        rows = records(where(self.tables["twins"], target=target)) if "twins" in self.tables else []
        return Twins(**rows[0]) if rows else None


def headline(run: Run, target: str = "h") -> Best | None:
    """The stored probe on which the claims rest. Its site is fixed, so that nothing is picked after
    the fact."""
    probes = Probes.of(run)
    return find(probes.best, site=run.task.answer_site, target=target) if probes else None


def appearance(layers: pd.DataFrame) -> int | None:
    """The first layer with half of the largest gain over the untrained network, and a clear one."""
    if "gain_untrained" not in layers:
        return None
    gain = layers.gain_untrained
    reached = layers.layer[(gain >= gain.max() / 2) & (layers.gain_untrained_low > _APPEARS)]
    return int(reached.min()) if len(reached) else None
