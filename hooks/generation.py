"""Text that the model writes, one token at a time on the tree."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.pool import Task
from beliefprobe.hooks.queries import Context, Query


@dataclass(frozen=True)
class Draw:
    """Reduces each distribution to the tokens at its quantiles. Temperature 0 is greedy."""

    temperature: float = 1.0

    def __call__(self, logprobs: Tensor, quantiles: Tensor) -> Tensor:
        top, likeliest = logprobs.max(-1, keepdim=True)
        if not self.temperature:
            return likeliest.expand_as(quantiles)
        cumulative = (logprobs - top).div_(self.temperature).exp_().cumsum_(-1)
        return torch.searchsorted(cumulative, quantiles * cumulative[:, -1:])


@dataclass(frozen=True)
class Written:
    tokens: list[int]  # with the one that stopped it, if one did
    stopped: bool
    points: dict[str, Tensor]  # (token, layer, ...): the state from which each token was drawn


def write(
    prompt: Query, luck: np.ndarray, stops: Collection[int], draw: Draw
) -> Task[tuple[Written, Context]]:
    """Continue the prompt by up to one token for each uniform number in `luck`.

    New tokens join the prompt's last span, and their states are kept if the prompt's are. The
    context holds the prompt and all new tokens but the last, which has not been run.
    """
    query, tokens, states = prompt, [], []
    for quantile in luck.tolist():
        [reading] = yield [replace(query, reduce=draw, luck=(quantile,))]
        tokens.append(int(reading.reduced))
        states.append(reading.points)
        if tokens[-1] in stops:
            break
        context = reading.context
        query = Query(tokens[-1:], spans=context.spans[-1:], after=context, states=prompt.states)
    points = {name: torch.stack([state[name] for state in states]) for name in states[0]}
    return Written(tokens, tokens[-1] in stops, points), reading.context
