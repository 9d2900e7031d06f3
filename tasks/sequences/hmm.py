"""A hidden Markov model, and its exact filter.

The default has three states and two symbols. So the belief has two dimensions, of which the next
symbol's probability shows only one. The states go round a cycle, and two of them emit alike, so
the other dimension shows only in later symbols.
"""

import json
from string import ascii_uppercase
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from beliefprobe.errors import InputError
from beliefprobe.tasks.buttons.game import choose
from beliefprobe.tasks.sequences.own import SequenceTask

_Rows = Annotated[
    tuple[tuple[Annotated[float, Field(ge=0, le=1)], ...], ...],
    BeforeValidator(lambda x: json.loads(x) if isinstance(x, str) else x),
]


class Hmm(SequenceTask):
    """The first state is drawn uniformly. h is the belief in each state after a symbol."""

    transitions: _Rows = ((0.05, 0.95, 0), (0, 0.05, 0.95), (0.95, 0, 0.05))  # (state, next state)
    emissions: _Rows = ((0.8, 0.2), (0.8, 0.2), (0.2, 0.8))  # (state, symbol)

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        states = len(self.transitions)
        if not states or {len(self.emissions), *map(len, self.transitions)} != {states}:
            raise InputError("transitions must be square, and emissions need a row for each state")
        if len(widths := set(map(len, self.emissions))) > 1 or not 2 <= min(widths) <= 26:
            raise InputError("each row of emissions needs the same 2 to 26 symbols")
        if not np.allclose([sum(row) for row in (*self.transitions, *self.emissions)], 1):
            raise InputError("each row of transitions and of emissions must sum to 1")
        if np.min(self.emissions) == 0:
            raise InputError("emissions must be above 0, or a flipped symbol could be impossible")
        return self

    @property
    def symbols(self) -> list[str]:  # type: ignore[override]
        return [f" {letter}" for letter in ascii_uppercase[: len(self.emissions[0])]]

    def sample(self, rng: np.random.Generator, rounds: int) -> np.ndarray:
        luck, moves = rng.random((2, rounds)), np.array(self.transitions)
        states = [int(luck[0, 0] * len(moves))]
        for number in luck[0, 1:]:
            states.append(int(choose(moves[states[-1]], number)))
        return choose(np.array(self.emissions)[states], luck[1])

    def latents(self, seen: np.ndarray) -> dict[str, Any]:
        """h[t] ∝ (h[t-1] @ transitions) · emissions[:, symbol t]."""
        h, prior = np.transpose(self.emissions)[seen], np.ones(len(self.transitions))
        for belief in h.swapaxes(0, 1):
            belief *= prior
            belief /= belief.sum(1, keepdims=True)
            prior = belief @ self.transitions
        return {"h": h}

    def predict(self, seen: np.ndarray) -> np.ndarray:
        return self.latents(seen)["h"] @ self.transitions @ self.emissions
