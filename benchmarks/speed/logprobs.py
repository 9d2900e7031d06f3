"""Score many answers after one context, beside batched transformers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from subjects import Subject
from timing import OURS, Case, Way, fastest

from beliefprobe import hooks
from beliefprobe.hooks.selfcheck import SAMPLE_TEXT

PEERS = {"HF batched": False, "HF cached": True}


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


def cases(subject: Subject, *, large: bool) -> Iterator[Case]:
    engine, (length, count) = subject.engine, ((50, 20), (200, 100))[large]
    text = engine.tokenizer.encode(f"{SAMPLE_TEXT} " * length, verbose=False)
    context = engine.tokenizer.decode(text[: length - 3]) + " It was about"
    answers = [f" {x} miles" for x in np.random.default_rng(0).choice(10_000, count, replace=False)]
    ours = partial(engine.logprobs, context, answers)

    def check(theirs: np.ndarray) -> None:
        np.testing.assert_allclose(theirs, ours(), rtol=1e-4 if engine.dtype == "float32" else 0.1)

    ways = {OURS: Way(ours)}
    for name, cached in PEERS.items():
        peer = partial(whole_strings, engine, context, answers, cached=cached)
        size = fastest(name, peer, "size", (count // 5, count))
        ways[name] = Way(partial(peer, size=size), check, once=not cached)
    yield Case("`logprobs`", f"{count} answers after {length} tokens", ways)
