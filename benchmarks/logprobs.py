"""Score 100 answers after a context of 200 tokens, beside batched transformers."""

import argparse
from functools import partial

import numpy as np
import torch
from play import SMOL, fastest
from timing import hardware, interleave, show

from beliefprobe import hooks
from beliefprobe.hooks.selfcheck import SAMPLE_TEXT


@torch.inference_mode()
def whole_strings(
    engine: hooks.Engine, context: str, answers: list[str], *, size: int, cached: bool = False
) -> np.ndarray:
    """Unembeds only the answers' tokens. If `cached`, the context is computed once a batch."""
    model, start = engine.model, len(engine.tokenizer.encode(context))
    texts, scores = engine.tokenizer([context + x for x in answers]).input_ids, []
    for batch in (texts[i : i + size] for i in range(0, len(texts), size)):
        lengths = torch.tensor([len(text) for text in batch], device=engine.device)
        padded = [text + [0] * (int(lengths.max()) - len(text)) for text in batch]
        ids = torch.tensor(padded, device=engine.device)
        if cached:
            cache = model(ids[:1, : start - 1], logits_to_keep=1).past_key_values
            cache.batch_repeat_interleave(len(batch))
            logits = model(ids[:, start - 1 : -1], past_key_values=cache).logits
        else:
            logits = model(ids[:, :-1], logits_to_keep=ids.shape[1] - start, use_cache=False).logits
        terms = logits.float().log_softmax(-1).gather(2, ids[:, start:, None])[..., 0]
        real = torch.arange(start, ids.shape[1], device=engine.device) < lengths[:, None]
        scores.append((terms * real).sum(1))
    return torch.cat(scores).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--context", type=int, default=200)
    parser.add_argument("--answers", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    options = parser.parse_args()
    engine = hooks.load(options.model, device=options.device, dtype=options.dtype)
    text = engine.tokenizer.encode(f"{SAMPLE_TEXT} " * options.context, verbose=False)
    context = engine.tokenizer.decode(text[: options.context - 3]) + " It was about"
    numbers = np.random.default_rng(0).choice(10_000, options.answers, replace=False)
    answers = [f" {number} miles" for number in numbers]

    ways = {"beliefprobe": partial(engine.logprobs, context, answers)}
    for name, cached in {"HF, whole strings": False, "HF, cached context": True}.items():
        peer = partial(whole_strings, engine, context, answers, cached=cached)
        ways[name] = partial(peer, size=fastest(name, peer, "size", (10, 25, 100)))
    ours, *theirs = (way() for way in ways.values())
    apart = max(np.abs(ours - scores).max() for scores in theirs)
    if engine.dtype == "float32":
        assert apart < 1e-3, apart
    times = interleave(ways, options.repeats)
    print(f"\n{options.model}, {engine.dtype}, {hardware(engine.device)}; apart by {apart:.2g}\n")
    show(times)


if __name__ == "__main__":
    main()
