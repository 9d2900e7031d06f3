"""Teach a model to reply as an agent does. Only its replies are taught, so where and how it keeps
its memory is its own affair."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from beliefprobe.errors import InputError
from beliefprobe.experiments.lessons import Lesson, Lessons
from beliefprobe.experiments.muon import Muon
from beliefprobe.hooks import Engine
from beliefprobe.hooks.devices import is_out_of_memory

_WARM_UP = 30  # steps, or a tenth of all
_MASS_EVERY = 4  # steps. The others spare the vocabulary, a fifth of a small model's work.


@dataclass(frozen=True)
class Course:
    steps: int
    games: int  # new ones in each step
    rate: float
    seed: int
    press_weight: float = 1  # of a press's error, beside an answer's

    def rate_at(self, step: int) -> float:
        warm_up = min(_WARM_UP, 1 + self.steps // 10)
        return self.rate * min((step + 1) / warm_up, 1 - step / self.steps)

    @property
    def deals(self) -> int:
        """The seed of its games. No run has one this large, and so none meets a taught game."""
        return self.seed + 2**63


@dataclass(frozen=True)
class Share:
    """One process's part in each step. By default, it is alone."""

    rank: int = 0
    size: int = 1
    add_up: Callable[[Tensor], object] = lambda own: None  # over all processes, in place


class Pupil:
    """All weights that require gradients learn: the blocks' matrices by Muon, others by Adam."""

    def __init__(self, engine: Engine, lessons: Lessons, course: Course) -> None:
        self.engine, self.lessons, self.course, self.step = engine, lessons, course, 0
        self._weights = [x for x in engine.model.parameters() if x.requires_grad]
        inside = set(engine.network.blocks.parameters())
        matrices = {x: None for x in self._weights if x.ndim == 2 and x in inside}
        others = [x for x in self._weights if x not in matrices]
        self._muon = Muon(matrices)
        self._adam = torch.optim.AdamW(
            [{"params": others}], betas=(0.9, 0.98), weight_decay=0, fused=bool(others)
        )
        self._variance = torch.tensor(lessons.variance, dtype=torch.float32)
        self._variance[: lessons.answers.start or 0] /= course.press_weight
        [first] = lessons.of(range(1), seed=course.deals)
        engine.verify(longest := max(first.texts, key=len))
        held = sum(map(len, first.texts)) if engine.plain_reason(len(longest)) else len(longest)
        self._at_once = max(1, engine.limits.pack_tokens // held)  # games
        for weight in self._weights:
            weight.grad = torch.zeros_like(weight)  # One that no reply depends on would get none.

    def train(self, share: Share = Share()) -> Iterator[int]:
        """Go on to the end of the course, and yield the number of steps after each."""
        course = self.course
        games = range(self.step * course.games, course.steps * course.games)
        lessons = self.lessons.of(games, seed=course.deals)
        while batch := list(islice(lessons, course.games)):
            self._learn(batch[share.rank :: share.size])
            self._update(share)
            self.step += 1
            yield self.step

    @torch.no_grad()
    def fidelity(self, games: int) -> float:
        """R² of its answers' logits for the agent's, in the worst round of so many new games."""
        lessons = list(self.lessons.of(range(games), seed=self.course.deals + 2**62))
        errors = [self._errors(x, mass=False)[0].cpu() for x in self._packs(lessons)]
        return 1 - float(torch.cat(errors).mean(0)[self.lessons.answers].max())

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs to go on exactly as this pupil would."""
        adam = self._adam.state_dict()["state"]
        found = {f"adam.{i}.{name}": x for i, own in adam.items() for name, x in own.items()}
        found |= {f"held.{i}": x.detach() for i, x in enumerate(self._held)}
        return found | {"step": torch.tensor(self.step)}

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        adam = self._adam.state_dict()
        for kind, *place in (key.split(".") for key in state):
            if kind == "adam":
                adam["state"].setdefault(int(place[0]), {})[place[1]] = state[
                    ".".join([kind, *place])
                ]
        self._adam.load_state_dict(adam)
        for i, tensor in enumerate(self._held):
            tensor.copy_(state[f"held.{i}"])
        self.step = int(state["step"])

    @property
    def _held(self) -> list[Tensor]:
        return [*self._weights, *self._muon.momenta]

    def _learn(self, lessons: Sequence[Lesson]) -> None:
        """The gradients of these games, in smaller packs if memory runs out."""
        self.engine.model.zero_grad(set_to_none=False)
        try:
            for pack in self._packs(lessons):
                errors, mass = self._errors(pack, mass=self.step % _MASS_EVERY == 0)
                ((errors - mass).mean(1).sum() / self.course.games).backward()
            return
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        if (games := min(self._at_once, len(lessons))) == 1:
            raise MemoryError(
                "Teaching even one game does not fit in memory. Try --dtype bfloat16 or 4bit, or "
                "fewer rounds."
            )
        self._at_once = games // 2
        self._learn(lessons)

    def _update(self, share: Share) -> None:
        for weight in self._weights:
            share.add_up(weight.grad)
        if not torch.nn.utils.clip_grad_norm_(self._weights, 1).isfinite():
            raise InputError(
                f"Step {self.step + 1} gave NaN or infinity. Try --dtype float32, or less --rate."
            )
        rate = self._adam.param_groups[0]["lr"] = self.course.rate_at(self.step)
        self._muon.step(rate)
        self._adam.step()

    def _packs(self, lessons: Sequence[Lesson]) -> Iterator[Sequence[Lesson]]:
        return (lessons[i : i + self._at_once] for i in range(0, len(lessons), self._at_once))

    def _errors(self, lessons: Sequence[Lesson], *, mass: bool) -> tuple[Tensor, Tensor]:
        """(game, reply): the logits' squared error over their variance, and the options' log mass.

        Cross-entropy would ignore all but the sign of a large logit. And under a negative leak,
        errors that were not relative would leave the early rounds unlearnt.
        """
        texts = [text for lesson in lessons for text in lesson.texts]
        scored = np.tile(self.lessons.scored, (len(lessons), 1))
        graph = self.engine.differentiate(texts, scored, relative=not mass)
        logprobs = graph.logprobs.unflatten(0, (len(lessons), -1))
        taught = torch.as_tensor(np.array([x.logits for x in lessons], dtype=np.float32))
        errors = logprobs - logprobs.mean(-1, keepdim=True) - taught.to(logprobs)
        return errors.square().mean(-1) / self._variance.to(logprobs), logprobs.logsumexp(-1)
