"""What writes to the residual stream, and where a head reads it."""

from typing import NamedTuple

import torch
from torch import Tensor

from beliefprobe.hooks.anatomy import Anatomy


class Part(NamedTuple):
    layer: int
    head: int | None  # None for the layer's MLP


class Port(NamedTuple):
    """One input of an attention layer. Heads that share their keys and values share those ports."""

    layer: int
    kind: str  # one of KINDS
    head: int  # of a key or a value, the number of its group


TOKENS = Part(-1, None)  # their embeddings
KINDS = ("q", "k", "v")


def parts_of(anatomy: Anatomy) -> list[Part]:
    """In the order of every axis called `part`: the tokens, then each layer's heads and MLP."""
    layers, heads = range(len(anatomy.network.blocks)), [*range(anatomy.heads), None]
    return [TOKENS, *(Part(layer, head) for layer in layers for head in heads)]


def by_part(tokens: Tensor, heads: list[Tensor], mlps: list[Tensor]) -> Tensor:
    """(row,) for the tokens; (row, head) and (row,) by layer -> (row, part), on the CPU."""
    layers = (x for own, mlp in zip(heads, mlps, strict=True) for x in (own, mlp[:, None]))
    return torch.cat([x.to(tokens) for x in (tokens[:, None], *layers)], 1).cpu()


def dots(gradient: Tensor, change: Tensor, heads: int = 0) -> Tensor:
    """Two of (..., row, width) -> (row,), or (row, head) for heads that lie side by side."""
    products = gradient.to(change.device).flatten(0, -2).float() * change.flatten(0, -2)
    return products.unflatten(1, (heads, -1)).sum(2) if heads else products.sum(1)


def written(anatomy: Anatomy, layer: int, z: Tensor) -> Tensor:
    """The attn_out that these heads' outputs would give. Call it within `network.inference`."""
    network = anatomy.network
    projection, last = (anatomy.taps(hook)[layer].module for hook in ("z", "attn_out"))
    with network.weights_of(layer):
        projected = projection(z)
        return projected if last is projection else last(projected)
