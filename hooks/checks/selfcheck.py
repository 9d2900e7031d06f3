"""The checks at load, on the user's model: our hooks against none, and the tree against both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from beliefprobe.errors import InputError
from beliefprobe.hooks import compat
from beliefprobe.hooks.anatomy import Anatomy
from beliefprobe.hooks.checks.reference import Reference
from beliefprobe.hooks.checks.tolerance import Agreement, agreement, difference, own_rounding
from beliefprobe.hooks.devices import Limits, is_out_of_memory
from beliefprobe.hooks.edits import Ablate
from beliefprobe.hooks.generation import Draw
from beliefprobe.hooks.network import Network
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.queries import Query, Reading
from beliefprobe.hooks.tree.attention import UnsupportedError
from beliefprobe.hooks.tree.reader import Tree
from beliefprobe.hooks.unembedding import unembedded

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


def check_hooks(anatomy: Anatomy, tokens: np.ndarray) -> None:
    """If even the plain path misreads the model, there is nothing to fall back on."""
    network = anatomy.network

    def errors() -> dict[str, float]:
        [reading] = Plain(anatomy).read([Query(tokens, tuple(tokens))])
        return Reference.of(network, tokens).errors(reading, tokens)

    found = agreement(network, errors, partial(Reference.rounding, network, tokens))
    for name, error in found.errors.items():
        if not error <= found.limit:
            raise InputError(
                f"This model cannot be read: under hooks, its {name} differ from those of plain "
                f"transformers by {error:.2g}.{_wrapper(network)}"
            )


def _wrapper(network: Network) -> str:
    """Names the first block that comes from elsewhere than the stack that holds it."""
    home = type(network.model.get_decoder()).__module__
    for layer, block in enumerate(network.blocks):
        if type(block).__module__ != home:
            return (
                f" Block {layer} is wrapped in {type(block).__name__}, whose output transformers' "
                "hidden_states leave out. Unwrap it, and use an edit such as `Add`, or a hook."
            )
    return ""


def cache_is_exact(anatomy: Anatomy, tokens: np.ndarray) -> bool:
    """Whether some steps with the model's own cache give what one pass gives."""
    asked = tuple(tokens)

    def stepwise() -> list[Reading]:
        reader = Plain(anatomy, can_cache=lambda: True)
        [reading] = reader.read([Query(tokens[:-4])])
        for token in tokens[-4:]:
            step = Query([token], asked, after=reading.context, reduce=Draw(), luck=(0.5,))
            [reading] = reader.read([step])
        return [reading]

    try:
        return _against_plain(anatomy, stepwise, [Query(tokens, asked)], n_spans=0).holds
    except Exception as error:  # A model can want its cache handed back in any way at all.
        if is_out_of_memory(error):
            raise
        return False


def lens_is_exact(anatomy: Anatomy, tokens: np.ndarray) -> bool:
    """Whether the last block's output, unembedded by itself, gives the model's own logits."""
    network, query = anatomy.network, Query(tokens, tuple(tokens), relative=True)

    def plain() -> list[Tensor]:
        return [Plain(anatomy).read([query])[0].logprobs]

    def errors() -> dict[str, float]:
        [reading] = Plain(anatomy).read([query])
        return {
            "lens": difference(unembedded(network, reading.resid, tokens)[-1], reading.logprobs)
        }

    return agreement(network, errors, partial(own_rounding, network, plain)).holds


def check_tree(
    anatomy: Anatomy, limits: Limits, tokens: np.ndarray, *, patching: bool = False
) -> Verdict:
    """With `patching`, the branches are edited halfway up, and skip the blocks below."""
    if compat.is_recurrent(anatomy.network.model):
        return Verdict("it has recurrent layers")
    steps = _two_branches(tokens)
    if patching:
        edit = Ablate(layer=(len(anatomy.network.blocks) - 1) // 2, at=[5, 8])
        steps = [[replace(query, edits=[edit]) for query in step] for step in steps]
    new_tree = partial(Tree, anatomy, limits, longest=len(tokens), n_spans=3, patching=patching)
    return _compare(anatomy, new_tree, steps, n_spans=3)


def check_length(anatomy: Anatomy, limits: Limits, tokens: np.ndarray) -> Verdict:
    """One long text, which ends behind a stranger: a model may change its ways with length."""
    half, asked = len(tokens) // 2, tuple(tokens[:8])
    stranger = Query(np.append(tokens[:half], tokens[: len(tokens) - half]))
    new_tree = partial(Tree, anatomy, limits, longest=stranger.length)
    return _compare(anatomy, new_tree, [[stranger, Query(tokens[:-1], asked)]], n_spans=0, skip=1)


def _compare(
    anatomy: Anatomy,
    new_tree: Callable[[], Tree],
    steps: list[list[Query]],
    *,
    n_spans: int,
    skip: int = 0,
) -> Verdict:
    sizes = []

    def ours() -> list[Reading]:
        tree = new_tree()
        readings = [reading for step in steps for reading in tree.read(step)]
        sizes.append(tree.bytes_per_token)
        return readings[skip:]

    queries = [query for step in steps for query in step][skip:]
    try:
        found = _against_plain(anatomy, ours, queries, n_spans=n_spans)
    except UnsupportedError as error:
        return Verdict(str(error))
    except Exception as error:  # A model can trip over our mask or positions in any way at all.
        if is_out_of_memory(error):
            raise
        return Verdict(f"it cannot run as a tree ({type(error).__name__}: {error})")
    if not found.holds:
        fault = f"the tree differs from plain transformers by {found.worst:.2g}"
        return Verdict(fault, found.worst)
    return Verdict(None, found.worst, sizes[0])


def _against_plain(
    anatomy: Anatomy, ours: Callable[[], list[Reading]], queries: list[Query], *, n_spans: int
) -> Agreement:
    def plain() -> list[Tensor]:
        return _vectors(Plain(anatomy, n_spans=n_spans).read(queries))

    return agreement(
        anatomy.network,
        lambda: {"readings": max(map(difference, _vectors(ours()), plain()))},
        partial(own_rounding, anatomy.network, plain),
    )


def sample_tokens(ids: list[int]) -> np.ndarray:
    return np.resize(ids, _LENGTH)


def _two_branches(tokens: np.ndarray) -> list[list[Query]]:
    """Each short branch is packed right behind a stranger, where any mixing shows most."""
    trunk, left, right = tokens[:10], tokens[10:19], tokens[19:]

    def query(branch: np.ndarray) -> Query:
        spans = np.repeat([0, 1, 2], [1, len(trunk) - 1, len(branch)])
        return Query(np.append(trunk, branch), tuple(tokens[:8].tolist()), spans)

    return [[query(left[:7]), query(right[:1])], [query(left), query(right[:2])]]


def _vectors(readings: list[Reading]) -> list[Tensor]:
    paid = [x.attention.received.flatten(1) for x in readings if x.attention]
    return [*(x.resid for x in readings), *(x.logprobs for x in readings), *paid]
