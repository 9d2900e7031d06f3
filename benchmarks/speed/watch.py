"""`watch` with every layer kept, beside a cached transformers loop that reads the same forks."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from timed_models import TimedModel
from timing import OURS, Case, Cost, Way, fastest
from transformers import DynamicCache

from beliefprobe import study
from beliefprobe.hooks.network import Network

Round = tuple[list[int], list[list[int]]]  # the tokens of its line, and of each fork after it


def rounds_of(run: study.Run) -> list[list[Round]]:
    games = []
    for game, last in enumerate(run.history.rounds.tolist()):
        texts = [[], *(run.tokens("outcome", game, t) for t in range(1, last + 1))]
        forks = [
            run.tokens("prediction", game, 1, x)[len(texts[1]) :] for x in run.task.game.letters
        ]
        games.append([(texts[t + 1][len(texts[t]) :], forks) for t in range(last)])
    return games


@torch.inference_mode()
def loop(model: Any, games: list[list[Round]], colours: list[int], *, size: int) -> np.ndarray:
    """(game, round, button): d. Games of about equal length are a batch, from which they drop out
    as they end. Each fork is one pass from the cache, and is cropped off again."""
    odds, kept = np.full((len(games), max(map(len, games)), len(games[0][0][1])), np.nan), []
    order = sorted(range(len(games)), key=lambda i: -len(games[i]))
    with ExitStack() as stack:
        for block in Network(model).blocks:
            hook = block.register_forward_hook(lambda _m, _i, x: kept.append(x[:, -1].clone()))
            stack.enter_context(hook)
        for batch in (order[i : i + size] for i in range(0, len(order), size)):
            cache = DynamicCache(config=model.config)
            for t in range(len(games[batch[0]])):
                live = [i for i in batch if t < len(games[i])]
                cache.batch_select_indices(torch.arange(len(live), device=model.device))
                lines = torch.tensor([games[i][t][0] for i in live], device=model.device)
                model.base_model(lines, past_key_values=cache)
                for button, fork in enumerate(games[0][0][1]):
                    ids = torch.tensor([fork] * len(live), device=model.device)
                    logits = model(ids, past_key_values=cache, logits_to_keep=1).logits[:, 0]
                    red, green = logits.float().log_softmax(-1)[:, colours].T
                    odds[live, t, button] = (red - green).cpu()
                    cache.crop(-len(fork))
            kept.clear()
    return odds


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    count = ((24, 100) if timed.on_cpu else (140, 1400))[large]
    options = {"task": "watch", "games": count, "chat": False}
    with tempfile.TemporaryDirectory() as folder:
        timed.in_folder(study.play, folder, **options)
        run = study.Run.open(folder)
        games, ours, asked = rounds_of(run), run.history.odds, run.history.asked

    def check(theirs: np.ndarray) -> None:
        """A peer that reads something else is no peer."""
        apart = np.abs(theirs[asked] - ours[asked]).max()
        assert apart < (2e-3 if timed.engine.dtype == "float32" else 0.5), apart

    peer = partial(loop, timed.twin(), games, run.manifest.subject.answer_tokens)
    size = fastest("HF", peer, "size", (count // 2, count))
    ways = {
        OURS: Way(lambda: Cost(timed.in_new_folder(study.play, **options)["seconds"])),
        "HF cached": Way(partial(peer, size=size), check),
    }
    yield Case("`watch`", f"{count:,} games", ways)
