"""When two ways to compute the same numbers agree: within what the model's own rounding allows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from beliefprobe.hooks.network import Network

# In most models, two orders of summation differ by less than this, and a mistake by far more.
TOLERANCE = {torch.float32: 2e-4, torch.float16: 0.03, torch.bfloat16: 0.15}
_MARGIN = 10  # times its own rounding. In sound models, the worst of many readings reaches five.
_LOOSEST = 0.05
_LEAST_STEP = 3e-4  # After a smaller one, most large sums would round just as they did.


class Agreement(NamedTuple):
    errors: dict[str, float]  # relative differences
    limit: float
    conditions: tuple[str, ...] = ()  # in words, if the model was not compared just as it is

    @property
    def worst(self) -> float:
        return max(self.errors.values())

    @property
    def holds(self) -> bool:
        return all(error <= self.limit for error in self.errors.values())


def agreement(
    network: Network, errors: Callable[[], dict[str, float]], rounding: Callable[[], float]
) -> Agreement:
    """`rounding` measures the model's own, and is called only if the usual limit is exceeded.

    A limit that followed a noisy model's rounding in 16 bits would let any mistake pass. So such a
    model must also agree in float32.
    """
    with _steadied(network) as conditions:
        found = Agreement(errors(), TOLERANCE[network.dtype], conditions)
        if found.holds:
            return found
        allowed = _MARGIN * rounding()
    if network.dtype == torch.float32:
        return found._replace(limit=max(found.limit, min(allowed, _LOOSEST)))
    if network.quantised or not found.worst <= allowed:
        return found
    with network.mixing(torch.float32):
        return agreement(network, errors, rounding)._replace(conditions=("in float32",))


def own_rounding(network: Network, run: Callable[[], Sequence[Tensor]]) -> float:
    """The relative error that rounding leaves in the vectors that `run` gives.

    A small step in the embeddings makes every later sum round anew. The step's real effect cancels
    in the mean of a step up and a step down, so only rounding sets that mean apart from no step.
    """

    def shaken(step: float) -> Sequence[Tensor]:
        def shake(_module: nn.Module, _inputs: Any, x: Tensor) -> Tensor:
            # Every other feature, as a norm would undo a step in all of them.
            return x + x * step * (torch.arange(x.shape[-1], device=x.device) % 2)

        with network.model.get_input_embeddings().register_forward_hook(shake):
            return run()

    step = max(torch.finfo(network.dtype).eps, _LEAST_STEP)
    results = zip(shaken(step), shaken(-step), run(), strict=True)
    return max(difference((up.float() + down.float()) / 2, clean) for up, down, clean in results)


def difference(ours: Tensor, theirs: Tensor) -> float:
    """The largest relative distance between matching vectors."""
    ours, theirs = ours.float(), theirs.float()
    return float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1).clamp(min=1e-12)).max())


@contextmanager
def _steadied(network: Network) -> Iterator[tuple[str, ...]]:
    """Silence the routed experts of a 16-bit model.

    There, rounding alone sends some tokens to another expert, which would look like a fault.
    Experts treat each token alone, so they are no part of what the tree could get wrong.
    """
    if network.dtype == torch.float32:
        yield ()
        return
    experts = [x for name, x in network.blocks.named_modules() if name.endswith(".experts")]
    with ExitStack() as hooks:
        for module in experts:
            hooks.enter_context(module.register_forward_hook(lambda _m, _i, output: 0 * output))
        yield ("without the experts",) if experts else ()
