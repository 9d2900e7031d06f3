"""What the tree stores for each token, by layer and slot."""

import numpy as np
import torch
from torch import Tensor


class Store:
    """One (slot, ...) tensor per layer. Shape, dtype and device follow what is written."""

    def __init__(self) -> None:
        self.layers: dict[int, Tensor] = {}

    def write(self, layer: int, slots: Tensor, values: Tensor, *, capacity: int) -> Tensor:
        held = self.layers.get(layer, values[:0])
        if len(held) < capacity:
            grown = values.new_empty(capacity, *values.shape[1:])
            grown[: len(held)] = held
            held = self.layers[layer] = grown
        return held.index_copy_(0, slots, values)

    def take(self, slots: np.ndarray) -> Tensor:
        """(slot, layer, ...), on the CPU."""
        return self._gather(slots).transpose(0, 1).cpu()

    def total(self, slots: np.ndarray) -> Tensor:
        """(layer, ...): the float32 sum over the slots, on the CPU."""
        return self._gather(slots).sum(1, dtype=torch.float32).cpu()

    def _gather(self, slots: np.ndarray) -> Tensor:
        """(layer, slot, ...), on one device: each copy to or from a GPU waits for it."""
        index = torch.as_tensor(slots, device=self.layers[0].device)
        parts = [held.index_select(0, index.to(held.device)) for held in self.layers.values()]
        return torch.stack([part.to(index.device) for part in parts])


class Cache:
    def __init__(self) -> None:
        self.keys, self.values = Store(), Store()  # (slot, kv_head, d_head)
        self.received = Store()  # (slot, head, span): the attention that the token paid
        self.uniform = Store()  # (slot, span): the same, had it attended evenly
        self.resid = Store()  # (slot, d_model): only of a tree that patches
