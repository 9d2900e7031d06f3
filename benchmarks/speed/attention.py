"""Attention summed by key over a long text, beside a plain forward pass and TransformerLens."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from peers import Lens
from timed_models import TimedModel
from timing import OURS, Case, Way


@torch.inference_mode()
def lens_sums(bridge, tokens: torch.Tensor) -> np.ndarray:
    sums = []

    def reduce(pattern: torch.Tensor, hook: object) -> None:
        sums.append(pattern[0].sum(1, dtype=torch.float32))

    names = [(f"blocks.{i}.attn.hook_pattern", reduce) for i in range(bridge.cfg.n_layers)]
    bridge.run_with_hooks(tokens, fwd_hooks=names, return_type=None, logits_to_keep=1)
    return torch.stack(sums).cpu().numpy()


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    engine = timed.engine
    length = min((512, 4096)[large], engine.network.context_length or 4096)
    ids = np.random.default_rng(0).integers(100, 10_000, length)
    tokens = torch.as_tensor(ids, device=engine.device)[None]
    ours = partial(engine.attention_received, ids)

    def check(theirs: np.ndarray) -> None:
        apart = np.linalg.norm(ours() - theirs) / np.linalg.norm(theirs)
        assert apart < (1e-4 if engine.dtype == "float32" else 0.05), apart

    forward = torch.inference_mode()(partial(engine.model, tokens, logits_to_keep=1))
    lens = partial(lens_sums, Lens(timed.twin(), []).bridge.eval(), tokens)
    ways = {OURS: Way(ours), "a forward pass": Way(forward), "TL": Way(lens, check, once=large)}
    yield Case("Attention sums", f"{length:,} tokens", ways)
