"""Generate traces of uneven length with every layer kept, beside transformers' `generate`."""

import argparse
from functools import partial

import numpy as np
import torch
from play import SMOL, fastest, load
from timing import hardware, interleave, show
from transformers import StoppingCriteria

from beliefprobe import hooks
from beliefprobe.experiments.reasoning import Thinker
from beliefprobe.hooks.selfcheck import SAMPLE_TEXT
from beliefprobe.tasks import Game, Prompt, Reasoning, load_agent, simulate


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
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        for i, row in zip(batch, output.sequences.tolist(), strict=True):
            found[i] = row[width : width + lengths[i]]
    return [found[i] for i in range(len(prompts))]


def questions(engine: hooks.Engine, count: int, *, short: bool) -> list[np.ndarray]:
    """The final questions of random games, or else short texts that share nothing."""
    if short:
        ids, rng = engine.tokenizer.encode(SAMPLE_TEXT), np.random.default_rng(0)
        return [rng.permutation(ids) for _ in range(count)]
    game, how = Game(), Reasoning.parse({"mode": "steps", "budget": 1})
    player = Thinker(engine, game, Prompt.load("standard"), how, chat=None, forks=False)
    history = simulate(load_agent("random", game)[1], game, games=count, seed=0)
    return [player.transcripts.ending(history, i).tokens for i in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL, help="a name, a folder, or llama-8b")
    parser.add_argument("--tokenizer", default=SMOL, help="a name or a folder, for llama-8b")
    parser.add_argument("--layers", type=int, default=32, help="for llama-8b")
    parser.add_argument("--traces", type=int, default=32)
    parser.add_argument("--median", type=int, default=48, help="tokens, log-normal with σ = 0.7")
    parser.add_argument("--short", action="store_true", help="short prompts that share nothing")
    parser.add_argument("--size", type=int, help="the peer's batch; by default its fastest")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    options = parser.parse_args()
    engine = load(options)
    prompts = questions(engine, options.traces, short=options.short)
    lengths = np.ceil(options.median * np.random.default_rng(0).lognormal(0, 0.7, len(prompts)))
    lengths = lengths.astype(int)

    ours = partial(engine.generate, prompts, max_tokens=lengths, stops=(), capture=True)
    peer = partial(batched, engine, prompts, lengths)
    sizes = (8, 16, 32) if engine.device.type == "cpu" else (32, 64, 128)
    peer = partial(peer, size=options.size or fastest("generate", peer, "size", sizes))
    if engine.dtype == "float32":
        assert [written.tokens for written in ours()] == peer()
    times = interleave({"beliefprobe": ours, "generate": peer}, options.repeats)
    print(f"\n{options.model}, {engine.dtype}, {hardware(engine.device)}")
    print(f"{lengths.sum()} tokens, in traces of {lengths.min()} to {lengths.max()}\n")
    show(times)


if __name__ == "__main__":
    main()
