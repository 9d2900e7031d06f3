"""Score many answers after one context, beside batched transformers."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import torch
from timed_models import TimedModel
from timing import OURS, Case, Way, fastest

from beliefprobe import hooks
from beliefprobe.hooks.checks.selfcheck import SAMPLE_TEXT
from beliefprobe.hooks.scoring import batches

PEERS = {"HF batched": False, "HF cached": True}


@torch.inference_mode()
def whole_strings(
    engine: hooks.Engine, contexts: list[str], answers: list[str], *, size: int, cached: bool
) -> np.ndarray:
    """(context, answer), for contexts of equally many tokens, in batches of `size` strings.

    Only the answers' tokens are unembedded. If `cached`, a context is computed once a batch.
    """
    rows = [
        torch.cat([_scores(engine, some, own, cached) for own in batches(answers, size)], 1)
        for some in batches(contexts, max(1, size // len(answers)))
    ]
    return torch.cat(rows).cpu().numpy()


def _scores(
    engine: hooks.Engine, contexts: list[str], answers: list[str], cached: bool
) -> torch.Tensor:
    model, start = engine.model, len(engine.tokenizer.encode(contexts[0]))
    texts = engine.tokenizer([context + x for context in contexts for x in answers]).input_ids
    width = max(map(len, texts))
    ids = torch.tensor([x + [-1] * (width - len(x)) for x in texts], device=engine.device)
    real, ids = ids[:, start:] >= 0, ids.clamp(min=0)
    if cached:
        cache = model(ids[:: len(answers), : start - 1], logits_to_keep=1).past_key_values
        cache.batch_repeat_interleave(len(answers))
        logits = model(ids[:, start - 1 : -1], past_key_values=cache).logits
    else:
        logits = model(ids[:, :-1], logits_to_keep=width - start, use_cache=False).logits
    terms = logits.float().log_softmax(-1).gather(2, ids[:, start:, None])[..., 0]
    return (terms * real).sum(1).view(len(contexts), -1)


def check_peers(engine: hooks.Engine) -> None:
    contexts, answers = ["The lamp was", "The bridge is"], [" red", " 1200 miles long", " old"]
    ours = [engine.logprobs(context, answers) for context in contexts]
    for size, cached in product((2, 6), PEERS.values()):
        theirs = whole_strings(engine, contexts, answers, size=size, cached=cached)
        np.testing.assert_allclose(theirs, ours, atol=1e-3)


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    check_peers(timed.exact().engine)
    engine, (length, count) = timed.engine, ((50, 20), (200, 100))[large]
    text = engine.tokenizer.encode(f"{SAMPLE_TEXT} " * length, verbose=False)
    context = engine.tokenizer.decode(text[: length - 3]) + " It was about"
    answers = [f" {x} miles" for x in np.random.default_rng(0).choice(10_000, count, replace=False)]
    ways = {OURS: Way(partial(engine.logprobs, context, answers))}
    for name, cached in PEERS.items():
        peer = partial(whole_strings, engine, [context], answers, cached=cached)
        size = fastest(name, peer, "size", (count // 5, count))
        ways[name] = Way(partial(peer, size=size), once=not cached)
    yield Case("`logprobs`", f"{count} answers after {length} tokens", ways)
