"""The checks at load, on the user's model: our hooks against none, and the tree against both."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.attention import UnsupportedError
from beliefprobe.hooks.devices import Limits, is_out_of_memory
from beliefprobe.hooks.edits import Ablate
from beliefprobe.hooks.generation import Draw
from beliefprobe.hooks.network import Network
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.queries import Query, Reading
from beliefprobe.hooks.reference import Reference, difference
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


@contextmanager
def steadied(network: Network) -> Iterator[bool]:
    """Silence the routed experts of a 16-bit model, and say whether it has any.

    There, rounding alone sends some tokens to another expert, which would look like a fault.
    Experts treat each token alone, so they are no part of what the tree could get wrong.
    """
    modules = network.blocks.named_modules() if network.dtype != torch.float32 else ()
    experts = [module for name, module in modules if name.endswith(".experts")]
    with ExitStack() as hooks:
        for module in experts:
            hooks.enter_context(module.register_forward_hook(lambda _m, _i, output: 0 * output))
        yield bool(experts)


def check_hooks(anatomy: Anatomy, tokens: np.ndarray) -> None:
    """If even the plain path misreads the model, there is nothing to fall back on."""
    [reading] = Plain(anatomy).read([Query(tokens, tuple(tokens))])
    errors = Reference.of(anatomy.network, tokens).errors(reading, tokens)
    for name, error in errors.items():
        if not error <= TOLERANCE[anatomy.network.dtype]:
            raise ValueError(
                f"This model cannot be read: under hooks, its {name} differ from those of plain "
                f"transformers by {error:.2g}."
            )


def cache_is_exact(anatomy: Anatomy, tokens: np.ndarray) -> bool:
    """Whether some steps with the model's own cache give what one pass gives."""
    reader, asked = Plain(anatomy, can_cache=lambda: True), tuple(tokens)
    try:
        with steadied(anatomy.network):
            reading, whole = reader.read([Query(tokens[:-4]), Query(tokens, asked)])
            for token in tokens[-4:]:
                step = Query([token], asked, after=reading.context, reduce=Draw(), luck=(0.5,))
                [reading] = reader.read([step])
    except Exception as error:  # A model can want its cache handed back in any way at all.
        if is_out_of_memory(error):
            raise
        return False
    return _reading_difference(reading, whole) <= TOLERANCE[anatomy.network.dtype]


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
    with steadied(anatomy.network):
        return _compare(anatomy, tree, steps, n_spans=3)


def check_length(anatomy: Anatomy, limits: Limits, tokens: np.ndarray) -> Verdict:
    """One long text, which ends behind a stranger: a model may change its ways with length."""
    half, asked = len(tokens) // 2, tuple(tokens[:8])
    stranger = Query(np.append(tokens[:half], tokens[: len(tokens) - half]))
    tree = Tree(anatomy, limits, longest=stranger.length)
    with steadied(anatomy.network):
        return _compare(anatomy, tree, [[stranger, Query(tokens[:-1], asked)]], n_spans=0, skip=1)


def _compare(
    anatomy: Anatomy, tree: Tree, steps: list[list[Query]], *, n_spans: int, skip: int = 0
) -> Verdict:
    try:
        ours = [reading for step in steps for reading in tree.read(step)][skip:]
    except UnsupportedError as error:
        return Verdict(str(error))
    except Exception as error:  # A model can trip over our mask or positions in any way at all.
        if is_out_of_memory(error):
            raise
        return Verdict(f"it cannot run as a tree ({type(error).__name__}: {error})")
    theirs = Plain(anatomy, n_spans=n_spans).read(
        [query for step in steps for query in step][skip:]
    )
    worst = max(map(_reading_difference, ours, theirs))
    if not worst <= TOLERANCE[anatomy.network.dtype]:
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
    return max(difference(a, b) for a, b in pairs)
