"""How far a precision's results lie from float32's, on a few texts of the task in hand.

What an experiment measures is the small difference between texts that are nearly alike. So the
error of the activations is set against that difference, not against their size.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.checks.selfcheck import SAMPLE_TEXT
from beliefprobe.hooks.engine import Engine
from beliefprobe.hooks.precision import Rounding
from beliefprobe.hooks.queries import Query

# Groups of texts that differ only in what is studied. A text alone gives only its probabilities.
Contrasts = Sequence[Sequence[Query]]
Trial = Callable[[Engine], Contrasts]

_WORDS = 96  # tokens of a text that is varied
_FAINT = 1e-5  # of a state's size: below this, float32's own rounding is all that differs


class Results(NamedTuple):
    """What one precision gives for the contrasts."""

    probabilities: list[Tensor]  # by text: among its candidates, or else of the whole vocabulary
    differences: Tensor  # (text, layer, d_model): from the mean of its group
    size: Tensor  # (layer,): the norm of the states themselves

    @classmethod
    def of(cls, engine: Engine, contrasts: Contrasts) -> "Results":
        queries = [
            x if x.candidates else replace(x, reduce=torch.exp) for g in contrasts for x in g
        ]
        readings = engine.read(queries)
        states = torch.stack([x.resid for x in readings]).double()
        groups = states.split([len(group) for group in contrasts])
        return cls(
            [x.logprobs.softmax(0) if len(x.logprobs) else x.reduced for x in readings],
            torch.cat([group - group.mean(0) for group in groups]),
            _by_layer(states),
        )

    def error(self, exact: "Results") -> Rounding:
        pairs = zip(self.probabilities, exact.probabilities, strict=True)
        moves = [float((ours - theirs).abs().max()) for ours, theirs in pairs]
        signal = _by_layer(exact.differences)
        shares = _by_layer(self.differences - exact.differences) / signal
        shares = shares[signal > _FAINT * exact.size]  # A layer's window may not reach the change.
        mean_square = float(shares.square().sum()) / max(len(shares), 1)
        return Rounding(float(np.median(moves)), mean_square**0.5)


def reworded(*texts: str) -> Trial:
    """For a task with no contrast of its own: the start of each text, with one token replaced."""

    def contrasts(engine: Engine) -> Contrasts:
        groups = []
        for ids in filter(None, engine.encode(texts)):
            tokens = np.array(ids[: min(_WORDS, engine.network.context_length or _WORDS)])
            variants = np.tile(tokens, (3, 1))
            places = len(tokens) // 2, max(len(tokens) - 4, 0)  # Any window reaches the second.
            for variant, at in zip(variants[1:], places, strict=True):
                variant[at] = tokens[at - 1]
            groups.append([Query(variant) for variant in variants])
        return groups or ANY_TEXT(engine)

    return contrasts


ANY_TEXT = reworded(SAMPLE_TEXT)


def _by_layer(states: Tensor) -> Tensor:
    return torch.linalg.vector_norm(states, dim=(0, 2))
