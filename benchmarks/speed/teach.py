"""Teaching, beside a peft loop that has one sequence for each supervised reply."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from timed_models import TimedModel
from timing import OURS, Case, Cost, Way, fastest

from beliefprobe import hooks
from beliefprobe.experiments.lessons import Lesson, Lessons, lessons_of
from beliefprobe.experiments.teaching import Course, Pupil
from beliefprobe.study.tools import RANK
from beliefprobe.tasks import Agent
from beliefprobe.tasks.catalogue import load_task

STEPS, AGENT = 4, Agent(0.3, 0.7, 2.1, log_theta=4)


def adapted(timed: TimedModel) -> Any:
    config = LoraConfig(r=RANK, lora_alpha=RANK, target_modules="all-linear")
    return get_peft_model(timed.twin(), config).get_base_model()


def loop(model: Any, lessons: Lessons, steps: list[list[Lesson]], *, size: int) -> None:
    """A step's sequences are sorted by length and padded in batches. Only the last token of each is
    unembedded, and the texts are tokenised beforehand."""
    optimiser = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], fused=True)
    tensor = partial(torch.tensor, device=model.device)
    for games in steps:
        rows = [row for x in games for row in zip(x.texts, lessons.scored, x.logits, strict=True)]
        rows.sort(key=lambda row: len(row[0]))
        for start in range(0, len(rows), size):
            texts, scored, logits = zip(*rows[start : start + size], strict=True)
            ids = torch.nn.utils.rnn.pad_sequence(list(map(tensor, texts)), batch_first=True)
            states = model.base_model(ids, use_cache=False).last_hidden_state
            last = states[range(len(ids)), [len(x) - 1 for x in texts]]
            logprobs = model.get_output_embeddings()(last).float().log_softmax(-1)
            chosen = logprobs.gather(1, torch.stack(list(map(tensor, scored))))
            taught = torch.stack(list(map(tensor, logits))).softmax(-1)
            (-(taught * chosen).sum() / len(rows)).backward()
        optimiser.step()
        optimiser.zero_grad()


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    rounds, games = ((3, 2), (6, 4))[large] if timed.on_cpu else ((6, 4), (15, 16))[large]
    task = load_task("buttons", {"max_rounds": rounds}, "bare")
    engine = hooks.load(adapted(timed), timed.engine.tokenizer)
    lessons = lessons_of(AGENT, task, hooks.Dialogue(engine.tokenizer, chat=False))
    every = list(lessons.of(range(STEPS * games), seed=0))
    steps = [every[i : i + games] for i in range(0, len(every), games)]

    def ours() -> Cost:
        pupil, start = Pupil(engine, lessons, Course(STEPS, games, 1e-4, 0)), time.perf_counter()
        list(pupil.train())
        return Cost(time.perf_counter() - start)

    peer = partial(loop, adapted(timed), lessons)
    size = fastest("peft", partial(peer, steps[:1]), "size", (4 * games, 2 * rounds * games))
    ways = {OURS: Way(ours), "peft loop": Way(partial(peer, steps, size=size))}
    yield Case("Teaching", f"{STEPS * games * 2 * rounds:,} replies, {rounds} rounds", ways)
