"""What transformers itself says of a text, with eager attention and none of our hooks."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.checks.tolerance import difference, own_rounding
from beliefprobe.hooks.network import Network
from beliefprobe.hooks.queries import Reading

_LAST = 8


@dataclass(frozen=True)
class Reference:
    states: Tensor  # (entry, pos, d_model): `hidden_states`
    logprobs: Tensor  # (pos, vocabulary), at the last positions only
    received: Tensor | None  # (layer, head, pos): attention summed over queries

    @classmethod
    @torch.inference_mode()
    def of(cls, network: Network, tokens: np.ndarray, *, scored: int = 1) -> Self:
        ids = torch.as_tensor(tokens, device=network.input_device)[None]
        options: dict[str, int] = {"output_hidden_states": True, "output_attentions": True}
        if "logits_to_keep" in inspect.signature(network.model.forward).parameters:
            options["logits_to_keep"] = scored
        with network.inference("eager"):
            output = network.model(input_ids=ids, use_cache=False, **options)
        weights = [x[0] for x in getattr(output, "attentions", None) or () if x is not None]
        sums = [x.sum(1, dtype=torch.float32).cpu() for x in weights]
        # Where the last entry is projected to another width, only the logits can vouch for it.
        states = [x[0].cpu() for x in output.hidden_states[:-1]]
        logprobs = output.logits[0, -scored:].float().log_softmax(-1).cpu()
        return cls(torch.stack(states), logprobs, torch.stack(sums) if sums else None)

    @classmethod
    def rounding(cls, network: Network, tokens: np.ndarray) -> float:
        """The model's own, at the last tokens of a text."""

        def vectors() -> list[Tensor]:
            found = cls.of(network, tokens, scored=_LAST)
            parts = found.states[:, -_LAST:], found.logprobs, found.received
            return [part for part in parts if part is not None]

        return own_rounding(network, vectors)

    def errors(self, reading: Reading, candidates: Sequence[int] | np.ndarray) -> dict[str, float]:
        """Of a reading at the last token."""
        logits = difference(reading.logprobs, self.logprobs[-1, list(candidates)])
        return {"activations": self.state_error(reading.resid, -1), "logits": logits}

    def state_error(self, resid: Tensor, position: int) -> float:
        """Of all blocks but the last, whose entry comes after the final norm.

        Most models put the embeddings first, and some do not.
        """
        inner, theirs = resid[:-1], self.states[:, position]
        starts = [start for start in (0, 1) if 0 < len(inner) <= len(theirs) - start]
        return min((difference(inner, theirs[i : i + len(inner)]) for i in starts), default=0.0)
