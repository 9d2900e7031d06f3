"""The result of `circuit`. See docs/circuits.md."""

from typing import Any

import pandas as pd

from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Result
from beliefprobe.study.common.record import Record

ENOUGH = 0.9  # of a flip's effect, for a circuit
SHOWN = 10  # heads whose edges and attention are measured, and edges that are patched


def name_of(layer: int, head: Any) -> str:
    """Such as 5.3 for head 3 of layer 5."""
    if layer < 0:
        return "tokens"
    return f"MLP {layer}" if pd.isna(head) else f"{layer}.{head}"


class Part(Record):
    layer: int
    head: int | None  # None for an MLP

    @property
    def name(self) -> str:
        return name_of(self.layer, self.head)

    @property
    def title(self) -> str:
        """For a sentence, in which 5.3 alone would read as a number."""
        return self.name if self.head is None else f"head {self.name}"


class Scored(Part):
    attributed: Estimate  # in logits
    patched: Estimate | None
    share: float | None  # `attributed` over the flip's effect, if the model uses the evidence
    role: str  # of the tokens at which most of it arises


class Edge(Record):
    source_layer: int
    source_head: int | None
    layer: int
    port: str
    head: int  # of a key or a value, the number of the group that shares it
    heads: int  # in that group
    attributed: Estimate
    patched: Estimate


class Size(Record):
    size: int
    heads: int
    mlps: int
    carried: Estimate
    random: Estimate | None


class Smallest(Record):
    """Scored in games that chose neither its parts nor its size."""

    parts: list[Part]
    pairs: int
    carried: Estimate
    random: Estimate
    lead: Estimate
    correlation: float | None  # of the effects that it carries with the model's, over pairs


class Tilted(Part):
    direct: Estimate
    early: Estimate  # how much more it writes for the first third of the rounds than for the middle
    late: Estimate
    attention_early: float | None  # the first round's share of its attention, beyond a fair one
    attention_late: float | None  # the last round's


class HeadKernels(Record):
    effects: int
    miss: float  # between the parts' sum and the behavioural kernel, over the latter's largest
    judged: bool  # whether the flips have a clear mean effect, without which nothing is named
    late: list[Tilted]
    early: list[Tilted]


class Removal(Record):
    removed: str  # outside, late, early or control
    heads: list[Part]  # empty for all that lies outside the circuit
    beta: Estimate | None
    change: Estimate | None
    predicted: Estimate | None  # the change, from the kernels
    surprise: Estimate | None  # the change less the predicted one


class Refits(Record):
    games: int
    beta: Estimate  # with nothing removed
    removals: list[Removal]


class Circuit(Result):
    folder = "circuit"
    pairs: int
    held_out: int  # pairs that choose the circuit's size
    lag: int
    seed: int
    effect: Estimate  # of a flip
    noise: float
    correlation: float | None  # of attributed with patched, over the heads that were patched
    heads: list[Scored]
    mlps: list[Scored]
    edges: list[Edge]
    faithfulness: list[Size]
    circuit: Smallest | None
    no_circuit: str | None  # why not
    kernels: HeadKernels | None
    refits: Refits | None
    no_refits: str | None  # why not

    @property
    def strongest(self) -> list[Scored]:
        """Of the heads that were patched, by their exact effects."""
        sizes = {x.name: abs(x.patched.value) for x in self.heads if x.patched}
        return sorted((x for x in self.heads if x.patched), key=lambda x: -sizes[x.name])[:SHOWN]
