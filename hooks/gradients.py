"""One pass over a tree of texts, with gradients. What the texts share is computed once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beliefprobe.hooks import standins
from beliefprobe.hooks.network import Network, Taps
from beliefprobe.hooks.points import Tap
from beliefprobe.hooks.tree import attention
from beliefprobe.hooks.tree.cache import Cache
from beliefprobe.hooks.tree.depth_first import DepthFirst
from beliefprobe.hooks.tree.skipping import sparing
from beliefprobe.hooks.unembedding import scoring


@dataclass(frozen=True)
class Graph:
    """Tensors of torch's graph, on the model's devices."""

    logprobs: Tensor  # (text, candidate): of the token that follows each text
    points: dict[str, list[Tensor]]  # by hook point and layer: (1, row, width)
    paths: np.ndarray  # (text, pos): each token's row, and −1 past the end of its text


def on_the_tree(
    network: Network, texts: Sequence[np.ndarray], wanted: np.ndarray, taps: Taps, relative: bool
) -> Graph:
    tree, blocks = DepthFirst(texts), network.blocks
    length, (read, own) = len(tree.tokens), np.unique(tree.ends, return_inverse=True)
    step = attention.Step(tree, Cache(), capacity=length, n_spans=0, observer=None)
    with step.active(), noting(network, taps) as points, ExitStack() as stack:
        stack.enter_context(standins.standing_in(standins.fused(network.model, network.dtype)))
        if len(read) < length / 2 and not taps:
            stack.enter_context(
                sparing(blocks[-1], read.tolist(), length, lambda: step.layer == len(blocks))
            )
        with network.inference(attention.NAME), scoring(network, wanted, relative, read) as score:
            logprobs = score(network.inputs(tree.tokens, tree.positions), own)
    network.tokens_computed += length
    return Graph(logprobs, points, tree.paths)


def one_by_one(
    network: Network, texts: Sequence[np.ndarray], wanted: np.ndarray, relative: bool
) -> Graph:
    """For a model that takes the plain path. It has no `points`."""
    found, first = [], np.zeros(1, dtype=int)
    for text, own in zip(texts, wanted, strict=True):
        last = first + len(text) - 1
        with network.inference("eager"), scoring(network, own[None], relative, last) as score:
            found.append(score(network.inputs(text), first))
        network.tokens_computed += len(text)
    return Graph(torch.cat(found), {}, np.zeros((len(texts), 0), dtype=int))


@contextmanager
def noting(network: Network, taps: Taps) -> Iterator[dict[str, list[Tensor]]]:
    """The states get gradients even if all weights are frozen."""
    points: dict[str, list[Tensor]] = {name: [] for name in taps}

    def note(name: str, tap: Tap, _module: nn.Module, inputs: Any, output: Any) -> None:
        points[name].append(tap.read(inputs, output))

    def track(_table: nn.Module, _inputs: Any, embedded: Tensor) -> Tensor:
        return embedded + embedded.new_zeros((), requires_grad=True)

    with ExitStack() as hooks:
        if taps:
            hooks.enter_context(network.model.get_input_embeddings().register_forward_hook(track))
        for name, by_block in taps.items():
            for tap in by_block:
                hooks.enter_context(tap.module.register_forward_hook(partial(note, name, tap)))
        yield points
