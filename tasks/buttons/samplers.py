"""Reference agents that differ in how they press. All of them give the MAP answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from beliefprobe.errors import InputError, as_input_error
from beliefprobe.tasks.buttons.cognition import Seen, most_probable
from beliefprobe.tasks.buttons.game import Game


class Sampler:
    def answer(self, seen: Seen) -> np.ndarray:
        return most_probable(seen.belief())


class Random(Sampler):
    """Presses any available button."""

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        return available / available.sum(-1, keepdims=True)


class Greedy(Sampler):
    """Presses the most probable of the available buttons."""

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        return most_probable(seen.belief() * available)


def observe(seen: Seen, available: np.ndarray) -> np.ndarray:
    """(game, 3 × button): each button's GREEN and RED count, then which buttons are available."""
    counts = seen.counts().reshape(-1, 2 * seen.game.buttons)
    return np.concatenate([counts, available], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Learned(Sampler):
    """Presses the favourite of a ReLU network over `observe`, even if that button is occluded."""

    layers: list[tuple[np.ndarray, np.ndarray]]  # weight (out, in) and bias

    def press(self, seen: Seen, available: np.ndarray) -> np.ndarray:
        return np.eye(seen.game.buttons)[self._logits(observe(seen, available)).argmax(-1)]

    def _logits(self, x: np.ndarray) -> np.ndarray:
        for weight, bias in self.layers:  # The observation has no negative entry to lose.
            x = np.maximum(x, 0) @ weight.T + bias
        return x

    def to_bytes(self) -> bytes:
        named = (dict(zip(_names(i), layer, strict=True)) for i, layer in enumerate(self.layers))
        return save({name: tensor for layer in named for name, tensor in layer.items()})

    @classmethod
    def load(cls, path: Path, game: Game) -> Self:
        cause = f"{path} is not a policy that `ppo` wrote."
        with as_input_error(cause, SafetensorError, LookupError, TypeError, ValueError):
            tensors = load_file(path)
            layers = [(tensors[w], tensors[b]) for w, b in map(_names, range(len(tensors) // 2))]
            buttons = len(layers[-1][1])
            cls(layers)._logits(np.zeros((1, 3 * buttons)))  # The layers must fit together.
        if buttons != game.buttons:
            raise InputError(f"{path} was trained on {buttons} buttons, not {game.buttons}.")
        return cls(layers)


def _names(layer: int) -> tuple[str, str]:
    return f"{layer}.weight", f"{layer}.bias"
