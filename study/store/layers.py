"""A site's activations, read from disk one layer at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Layers(Sequence[np.ndarray]):
    """`layers[12]` is layer 12, whichever others were stored. Probes label by the `numbers`."""

    read: Callable[[int], np.ndarray]
    numbers: list[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, layer: Any) -> Any:
        return self.read(layer)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.read, self.numbers)

    def __reversed__(self) -> Iterator[np.ndarray]:
        return map(self.read, reversed(self.numbers))

    def counted(self, advance: Callable[[int], None]) -> Self:
        """The same, for a progress bar."""

        def read(layer: int) -> np.ndarray:
            advance(1)
            return self.read(layer)

        return replace(self, read=read)
