"""The effects of all heads, beside TransformerLens's attribution patching and exact patching."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from peers import Lens
from timed_models import TimedModel
from timing import OURS, Case, Way, say

from beliefprobe.experiments.circuits.flips import Flips
from beliefprobe.experiments.circuits.screening import patch_each, screen
from beliefprobe.experiments.players import seated
from beliefprobe.fitting.beliefs import belief_model
from beliefprobe.tasks.catalogue import load_task


def texts(flips: Flips, pair: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """(fork, pos) for the real game and for the flipped one, and the weights of their scores."""
    tokens = (np.array([fork.tokens for fork in own]) for own in flips.forks[pair])
    arrays = (*tokens, flips.weights[pair].astype("f"))
    return tuple(torch.as_tensor(x, device=flips.player.engine.device) for x in arrays)


def score(letters: list[int], weights: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    return (logits[:, -1, letters].float().log_softmax(1) * weights).sum()


def lens_attribution(lens: Lens, flips: Flips) -> np.ndarray:
    """(layer, head). It takes one text at a time, whatever it is given."""
    from transformer_lens.tools.analysis import attribution_patch

    found = np.zeros((lens.bridge.cfg.n_layers, lens.bridge.cfg.n_heads))
    for pair in range(len(flips)):
        for real, other, weights in zip(*texts(flips, pair), strict=True):
            metric = partial(score, lens.letters, weights)
            result = attribution_patch(lens.bridge, other[None], real[None], metric)
            for node, value in result.node_scores.items():
                if node.head is not None:
                    found[node.layer, node.head] += value
    return found / len(flips)


@torch.inference_mode()
def lens_exact(lens: Lens, flips: Flips, pair: int) -> np.ndarray:
    """(layer, head). The pair's forks are one batch."""
    from transformer_lens.patching import get_act_patch_attn_head_out_all_pos

    real, other, weights = texts(flips, pair)
    _, cache = lens.bridge.run_with_cache(
        other, names_filter=lambda name: "hook_z" in name or "attn.o." in name
    )
    metric = partial(score, lens.letters, weights)
    patched = get_act_patch_attn_head_out_all_pos(lens.bridge, real, cache, metric)
    return (patched - metric(lens.bridge(real))).cpu().numpy()


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    count = ((6, 30) if timed.on_cpu else (30, 200))[large]
    return (case(timed, name, count) for name in ("watch", "hmm"))


def case(timed: TimedModel, name: str, count: int) -> Case:
    """`watch` has four forks to a question, which we share, and `hmm` has one."""
    task = load_task(name, {})
    player = seated(timed.engine, task, chat=False, forks=False, attention=False)
    pairs = task.pairs(
        task.deal(range(count), seed=0), count, lag=task.game.max_rounds // 2, swap=False, seed=0
    )
    flips = Flips(player, belief_model(task).ideal(), pairs)
    heads = np.flatnonzero([x.head is not None for x in flips.parts])
    lengths = np.array([len(real[0].tokens) for real, _ in flips.forks])
    typical = int(abs(lengths - lengths.mean()).argmin())
    one = replace(flips, pairs=pairs.take(np.array([typical])))

    def check(ours: Any, theirs: np.ndarray) -> None:
        """A peer that measures something else is no peer."""
        apart, reach = abs((own := ours()) - theirs.ravel()).max(), abs(own).max()
        say(f"apart by {apart:.2g}, where effects reach {reach:.2g}")
        assert timed.engine.dtype != "float32" or apart < 0.02 * reach

    lens = Lens(timed.twin(), list(player.transcripts.answer_tokens))
    lens.bridge.eval()
    ways = {
        OURS: Way(lambda: screen(replace(flips))),
        "TL attribution": Way(
            partial(lens_attribution, lens, flips),
            partial(check, lambda: screen(flips, secant=False).attributed.mean(0)[heads]),
            once=True,
        ),
        "TL exact": Way(
            partial(lens_exact, lens, flips, typical),
            partial(check, lambda: patch_each(one, heads)[0]),
            share=lengths[typical] / lengths.sum(),
        ),
    }
    return Case(f"All heads, `{name}`", f"{count} pairs", ways)
