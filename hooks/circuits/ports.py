"""An attention step that shows its queries, keys and values, and can take one from elsewhere."""

from typing import Any

from torch import Tensor

from beliefprobe.hooks.circuits.parts import KINDS, Port
from beliefprobe.hooks.circuits.secant import Secants
from beliefprobe.hooks.tree.attention import Step
from beliefprobe.hooks.tree.cache import Cache
from beliefprobe.hooks.tree.packing import Pack


class OpenStep(Step):
    def __init__(self, pack: Pack, cache: Cache, capacity: int, secants: Secants | None) -> None:
        super().__init__(pack, cache, capacity=capacity, n_spans=0, observer=None)
        self.inputs: dict[tuple[int, str], Tensor] = {}  # by layer and kind: (row, head, d_head)
        self.grafts: dict[Port, Tensor] = {}  # (row, d_head)
        self._secants = secants

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any
    ) -> Tensor:
        given = dict(zip(KINDS, (query, key, value), strict=True))
        for (layer, kind, head), graft in self.grafts.items():
            if layer == self.layer:
                given[kind] = given[kind].clone()
                given[kind][:, head] = graft
        self.inputs |= {(self.layer, kind): x for kind, x in given.items()}
        return super().attend(given["q"], given["k"], given["v"], *rest, **options)

    def softmax(self, scores: Tensor) -> Tensor:
        return self._secants.softmax(scores) if self._secants else super().softmax(scores)
