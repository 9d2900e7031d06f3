"""The check at load: a small two-branch tree against plain transformers, on the user's model."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.attention import UnsupportedError
from beliefprobe.hooks.devices import Limits, is_out_of_memory
from beliefprobe.hooks.edits import Ablate
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.queries import Query, Reading
from beliefprobe.hooks.tree import Tree

# Two orders of summation differ by rounding; a mistake in the tree differs by far more.
TOLERANCE = {torch.float32: 2e-4, torch.float16: 0.03, torch.bfloat16: 0.15}
SAMPLE_TEXT = (
    "The lamp by the old stone bridge was red last night, and the one at the mill was green. "
    "Nobody in the village could say why, though several people had a guess."
)
_LENGTH = 24


@dataclass(frozen=True)
class Verdict:
    fault: str | None  # why the tree cannot serve this model, or None if it can
    error: float | None = None  # the largest relative difference from plain transformers
    bytes_per_token: int = 0


def check_tree(
    anatomy: Anatomy, limits: Limits, tokens: np.ndarray, *, patching: bool = False
) -> Verdict:
    """With `patching`, the branches are edited halfway up, and skip the blocks below."""
    if getattr(anatomy.network.model, "_is_stateful", False):
        return Verdict("it has recurrent layers")
    steps = _two_branches(tokens)
    if patching:
        edit = Ablate(layer=(len(anatomy.network.blocks) - 1) // 2, at=[5, 8])
        steps = [[replace(query, edits=[edit]) for query in step] for step in steps]
    tree = Tree(anatomy, limits, longest=len(tokens), n_spans=3, patching=patching)
    try:
        ours = [reading for step in steps for reading in tree.read(step)]
    except UnsupportedError as error:
        return Verdict(str(error))
    except Exception as error:  # A model can trip over our mask or positions in any way at all.
        if is_out_of_memory(error):
            raise
        return Verdict(f"it cannot run as a tree ({type(error).__name__}: {error})")
    theirs = Plain(anatomy, n_spans=3).read([query for step in steps for query in step])
    worst = max(map(_reading_difference, ours, theirs))
    if not worst <= TOLERANCE[ours[0].resid.dtype]:
        return Verdict(f"the tree differs from plain transformers by {worst:.2g}", worst)
    return Verdict(None, worst, tree.bytes_per_token)


def sample_tokens(ids: list[int]) -> np.ndarray:
    return np.resize(ids, _LENGTH)


def _two_branches(tokens: np.ndarray) -> list[list[Query]]:
    """Each short branch is packed right behind a stranger, where any mixing shows most."""
    trunk, left, right = tokens[:10], tokens[10:19], tokens[19:]

    def query(branch: np.ndarray) -> Query:
        spans = np.repeat([0, 1, 2], [1, len(trunk) - 1, len(branch)])
        return Query(np.append(trunk, branch), tuple(tokens[:8].tolist()), spans)

    return [[query(left[:7]), query(right[:1])], [query(left), query(right[:2])]]


def _reading_difference(ours: Reading, theirs: Reading) -> float:
    pairs = [(ours.resid, theirs.resid), (ours.logprobs, theirs.logprobs)]
    if ours.attention and theirs.attention:
        pairs.append((ours.attention.received.flatten(1), theirs.attention.received.flatten(1)))
    return max(_difference(a, b) for a, b in pairs)


def _difference(a: Tensor, b: Tensor) -> float:
    """The largest relative distance between matching vectors."""
    a, b = a.float(), b.float()
    return float(((a - b).norm(dim=-1) / b.norm(dim=-1).clamp(min=1e-12)).max())
