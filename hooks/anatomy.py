"""Where one model can be read and edited, and the refusal of anything else."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.hooks.editing import Placed
from beliefprobe.hooks.edits import Change, whole_numbers
from beliefprobe.hooks.network import Network, Pass, Taps
from beliefprobe.hooks.points import POINTS, Tap, find_taps
from beliefprobe.hooks.queries import Query


class Anatomy:
    def __init__(self, network: Network, tokens: np.ndarray) -> None:
        """Refuses a model whose tokens look ahead. `tokens` are any short text."""
        self.network, self._tokens = network, tokens
        result = self._run(output_attentions=True)
        weights = network.attention_weights(result)
        if any(layer.triu(1).any() for layer in weights.values()):
            raise InputError(
                f"{type(network.model).__name__} is not a causal language model: "
                "its tokens attend to later ones."
            )
        self.attention_layers = list(weights)
        self.heads = max(map(len, weights.values()), default=0)
        self._d_model = result.points["resid_post"].shape[-1]

    def taps(self, hook: str) -> Sequence[Tap]:
        """By block."""
        if hook not in ("resid_post", *POINTS):
            raise InputError(
                f"Unknown hook '{hook}'. Choose from: resid_post, {', '.join(POINTS)}."
            )
        return (self._inner if hook in POINTS else self.network.resid_post)[hook]

    def width(self, hook: str) -> int:
        """Of a state, with any heads side by side."""
        self.taps(hook)
        return self._z_width if hook == "z" else self._d_model

    def check(self, query: Query, n_spans: int) -> None:
        """Refuse a query that the model would misread, or whose edits name what it lacks."""
        self.network.check(query, n_spans)
        for placed in query.own_edits:
            self._check_edit(placed)

    def _check_edit(self, placed: Placed) -> None:
        edit, name, layers = placed.edit, type(placed.edit).__name__, len(self.network.blocks)
        _check_among(name, "layer", edit.layers, layers)
        if not isinstance(edit, Change) and (bare := set(edit.layers) - {*self.attention_layers}):
            raise InputError(f"{name}: layer {min(bare)} has no attention.")
        heads = None if edit.heads is None else whole_numbers("heads", edit.heads).tolist()
        if heads is not None:
            if isinstance(edit, Change) and edit.hook != "z":
                raise InputError(f"{name}: {edit.hook} has no heads; only z has.")
            _check_among(name, "head", heads, self.heads)
        if isinstance(edit, Change):
            width = self.width(edit.hook)
            edit.check(len(placed.positions), width // self.heads * len(heads) if heads else width)

    @cached_property
    def _inner(self) -> Taps:
        blocks = list(self.network.blocks)
        if len(self.attention_layers) < len(blocks):
            raise InputError("Not every layer has attention, so the only hook point is resid_post.")
        return find_taps(blocks, self.heads, self._run)

    @cached_property
    def _z_width(self) -> int:
        return self._run(taps={"z": self._inner["z"]}).points["z"][0, 0].numel()

    def _run(self, **options: Any) -> Pass:
        return self.network.forward(self._tokens, rows=[0], scored=[], attention="eager", **options)


def _check_among(edit: str, kind: str, given: Sequence[int], count: int) -> None:
    if absent := [n for n in given if n not in range(count)]:
        raise InputError(
            f"{edit}: there is no {kind} {absent[0]}; this model has {kind}s 0 to {count - 1}."
        )
    if not 0 < len(given) == len(set(given)):
        raise InputError(f"{edit} must name at least one {kind}, and none twice.")
