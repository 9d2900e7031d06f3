"""From the last block's output to the scores of a few tokens, by the model's own forward pass.

So whatever a family does on the way still happens: its final norm, a projection, a scale or a cap.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn

from beliefprobe.hooks.network import Network
from beliefprobe.hooks.points import Tap
from beliefprobe.hooks.standins import standing_in

Score = Callable[[dict[str, Any], np.ndarray], Tensor]


@contextmanager
def scoring(
    network: Network, wanted: np.ndarray, relative: bool, rows: np.ndarray | None = None
) -> Iterator[Score]:
    """Gives a function from the model's inputs, and the index among `rows` at which each text ends,
    to the log-probabilities of the `wanted` tokens, (text, candidate).

    `relative` ones are among the candidates alone, which spares the rest of the vocabulary.
    """
    head, columns = network.head, wanted
    tokens, among = np.unique(wanted, return_inverse=True)

    def narrowly(state: Tensor) -> Tensor:
        with align_module_device(head):
            logits = state.float() @ head.weight[tokens].to(state.device).float().T
            return logits if head.bias is None else logits + head.bias[tokens].to(logits)

    def refine(_head: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        """In 16 bits, a logit near 100 is rounded to a half."""
        index = torch.as_tensor(tokens, device=logits.device)
        return logits.float().index_copy(-1, index, narrowly(inputs[0]).to(logits.device))

    def score(inputs: dict[str, Any], ends: np.ndarray) -> Tensor:
        logits = network.model(**inputs).logits.flatten(0, 1).float()
        chosen = logits[ends[:, None], columns]
        return chosen.log_softmax(1) if relative else chosen - logits.logsumexp(1)[ends, None]

    with ExitStack() as stack:
        if relative and network.head_is_plain:
            columns = among
            stack.enter_context(standing_in({head: narrowly}))
        elif network.head_is_plain:
            stack.enter_context(head.register_forward_hook(refine))
        if rows is not None:
            stack.enter_context(head.register_forward_pre_hook(lambda _, x: x[0][:, rows]))
        yield score


def unembedded(network: Network, states: Tensor, candidates: np.ndarray) -> Tensor:
    """(row, d_model) -> (row, candidate), as if the last block had given these states."""

    wanted = np.tile(candidates, (len(states), 1))
    with (
        torch.set_grad_enabled(states.requires_grad),
        network.inference("eager"),
        Tap(network.blocks[-1]).rewrite(lambda own: states.to(own)[:, None]),
        scoring(network, wanted, relative=True) as score,
    ):
        return score(network.inputs(candidates[:1]), np.arange(len(states))).cpu()
