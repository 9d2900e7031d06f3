"""Generate traces of uneven length with every layer kept, beside transformers' `generate`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from subjects import Subject
from timing import OURS, Case, Way, fastest
from transformers import StoppingCriteria

from beliefprobe import hooks
from beliefprobe.experiments.play import Player
from beliefprobe.tasks import Game, Prompt, load_agent, simulate


class Lengths(StoppingCriteria):
    """Stands in for the end tokens, so that both ways write equally much in any dtype."""

    def __init__(self, ends: torch.Tensor) -> None:
        self.ends = ends

    def __call__(self, ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return ids.shape[1] >= self.ends


def batched(
    engine: hooks.Engine, prompts: list[np.ndarray], lengths: np.ndarray, *, size: int
) -> list[list[int]]:
    """Batches hold prompts of about equal length. Hidden states are left as they come."""
    found, order = {}, np.argsort(list(map(len, prompts)))
    for batch in (order[i : i + size] for i in range(0, len(order), size)):
        width = len(prompts[batch[-1]])
        padded = [
            np.pad(prompts[i], (width - len(prompts[i]), 0), constant_values=-1) for i in batch
        ]
        ids = torch.as_tensor(np.array(padded), device=engine.device)
        output = engine.model.generate(
            ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            do_sample=False,
            max_new_tokens=int(lengths[batch].max()),
            stopping_criteria=[Lengths(torch.as_tensor(width + lengths[batch], device=ids.device))],
            eos_token_id=None,
            pad_token_id=0,
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        for i, row in zip(batch, output.sequences.tolist(), strict=True):
            found[i] = row[width : width + lengths[i]]
    return [found[i] for i in range(len(prompts))]


def cases(subject: Subject, *, large: bool) -> Iterator[Case]:
    """Traces after the final questions of random games. Their lengths are log-normal."""
    engine, game = subject.engine, Game()
    count = ((8, 32) if subject.on_cpu else (32, 256))[large]
    player = Player(engine, game, Prompt.load("standard"), chat=None, forks=False)
    history = simulate(load_agent("random", game)[1], game, games=count, seed=0)
    prompts = [player.transcripts.ending(history, i).tokens for i in range(count)]
    lengths = np.ceil(48 * np.random.default_rng(0).lognormal(0, 0.7, count)).astype(int)

    ours = partial(engine.generate, prompts, max_tokens=lengths, stops=(), capture=True)
    peer = partial(batched, engine, prompts, lengths)
    size = fastest("generate", peer, "size", (count // 4, count // 2, count))

    def check(theirs: list[list[int]]) -> None:
        """In 16 bits, rounding soon sends two greedy texts apart."""
        assert list(map(len, theirs)) == lengths.tolist()
        assert engine.dtype != "float32" or theirs == [written.tokens for written in ours()]

    ways = {OURS: Way(ours), "`generate`": Way(partial(peer, size=size), check)}
    yield Case("Generation", f"{count} traces", ways)
