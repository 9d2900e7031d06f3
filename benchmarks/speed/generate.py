"""Generate traces of uneven length with every layer kept, beside transformers' `generate`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from timed_models import TimedModel
from timing import OURS, Case, Way, fastest
from transformers import StoppingCriteria

from beliefprobe import hooks
from beliefprobe.experiments.play import Player
from beliefprobe.tasks import Game, Prompt, load_agent, simulate
from beliefprobe.tasks.buttons.task import Buttons


class Lengths(StoppingCriteria):
    """Stands in for the end tokens, so that both ways write equally much in any dtype."""

    def __init__(self, ends: torch.Tensor) -> None:
        self.ends = ends

    def __call__(self, ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return ids.shape[1] >= self.ends


def batched(
    engine: hooks.Engine, prompts: list[np.ndarray], lengths: np.ndarray, *, size: int
) -> list[list[int]]:
    """Batches hold prompts of about equal length. Hooks keep each block's last position."""
    found, kept, order = {}, [], np.argsort(list(map(len, prompts)))
    keep = lambda _block, _inputs, states: kept.append(states[:, -1].clone())  # noqa: E731
    for batch in (order[i : i + size] for i in range(0, len(order), size)):
        width = len(prompts[batch[-1]])
        padded = [
            np.pad(prompts[i], (width - len(prompts[i]), 0), constant_values=-1) for i in batch
        ]
        ids = torch.as_tensor(np.array(padded), device=engine.device)
        ends = torch.as_tensor(width + lengths[batch], device=ids.device)
        with ExitStack() as stack:
            for block in engine.network.blocks:
                stack.enter_context(block.register_forward_hook(keep))
            texts = engine.model.generate(
                ids.clamp(min=0),
                attention_mask=(ids >= 0).long(),
                do_sample=False,
                max_new_tokens=int(lengths[batch].max()),
                stopping_criteria=[Lengths(ends)],
                eos_token_id=None,
                pad_token_id=0,
            )
        kept.clear()
        for i, row in zip(batch, texts.tolist(), strict=True):
            found[i] = row[width : width + lengths[i]]
    return [found[i] for i in range(len(prompts))]


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    ours, peer = ways(timed.exact().engine, 2, median=8)
    assert [written.tokens for written in ours()] == peer(size=2)
    count = ((8, 32) if timed.on_cpu else (32, 256))[large]
    ours, peer = ways(timed.engine, count, median=48)
    size = fastest("generate", peer, "size", (count // 4, count // 2, count))
    timed_ways = {OURS: Way(ours), "`generate`": Way(partial(peer, size=size))}
    yield Case("Generation", f"{count} traces", timed_ways)


def ways(engine: hooks.Engine, count: int, *, median: int) -> tuple[Callable, Callable]:
    """Traces after the final questions of random games. Their lengths are log-normal."""
    game = Game()
    player = Player(engine, Buttons(game, Prompt.load("standard")), chat=None, forks=False)
    history = simulate(load_agent("random", game)[1], game, games=count, seed=0)
    prompts = [player.transcripts.ending(history, i).tokens for i in range(count)]
    lengths = np.ceil(median * np.random.default_rng(0).lognormal(0, 0.7, count)).astype(int)

    ours = partial(engine.generate, prompts, max_tokens=lengths, stops=(), capture=True)
    return ours, partial(batched, engine, prompts, lengths)
