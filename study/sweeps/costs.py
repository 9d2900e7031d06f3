"""What a job will take, from its model's config and tokenizer. No weights are loaded."""

from collections.abc import Sequence
from functools import cache
from math import factorial
from typing import Any, NamedTuple

import numpy as np
import torch

from beliefprobe.errors import InputError
from beliefprobe.experiments.players import texts_of
from beliefprobe.hooks import Dialogue
from beliefprobe.hooks.devices import CPU, Limits, placement
from beliefprobe.hooks.loading.checkpoints import Checkpoint, Outline
from beliefprobe.hooks.loading.load import quiet
from beliefprobe.hooks.precision import Precision
from beliefprobe.study.analyses.anchor import AnchorOptions
from beliefprobe.study.analyses.anchor.anchor import plan_of
from beliefprobe.study.analyses.order import OrderOptions
from beliefprobe.study.analyses.order.order import LONGEST_EXACT, lists_of
from beliefprobe.study.pipeline import RunOptions
from beliefprobe.study.record import PlayOptions
from beliefprobe.study.record.controls import ATTENDED_GAMES
from beliefprobe.study.record.planning import Schedule
from beliefprobe.study.store.models import card_of
from beliefprobe.study.sweeps.grid import Job
from beliefprobe.tasks import simulate
from beliefprobe.tasks.anchoring.lists import load_lists
from beliefprobe.tasks.buttons.samplers import Random
from beliefprobe.tasks.protocol import LogTask, Task

_LIBRARIES = 1e9  # bytes of memory
_TABLES = 1e5  # bytes, for an item or a list
_NUMERAL = 3  # tokens that a candidate number adds to a text


class _Work(NamedTuple):
    tokens: float
    live: float  # the most tokens whose keys and values are wanted at once
    disk: float


class _Lengths(NamedTuple):
    """In tokens."""

    rules: float
    round: float
    question: float  # with all its forks

    @classmethod
    def of(cls, dialogue: Dialogue, task: Task) -> "_Lengths":
        texts, logged = texts_of(dialogue, task), isinstance(task, LogTask)
        games = task.deal(range(8), seed=0) if logged else simulate(Random(), task.game, games=8)
        lengths = np.zeros(3)
        for i in range(8):
            _, rounds, forks = texts.last_question(games, i)
            spans, asking = forks[0].spans, sum((fork.spans > rounds).sum() for fork in forks)
            lengths += [(spans == 0).sum(), ((spans > 0) & (spans <= rounds)).sum(), asking]
        return cls(*lengths / [8, games.rounds.sum(), 8])


class Costs:
    def __init__(self, *, on_gpu: bool, trust_remote_code: bool) -> None:
        self._on_gpu, self._trust = on_gpu, trust_remote_code
        self._model = cache(self._describe)
        self._measured: dict[tuple[object, ...], _Lengths] = {}

    def of(self, job: Job) -> dict[str, Any]:
        """tokens, weights_gb, memory_gb and disk_gb; or the `refusal` that the job would meet."""
        try:
            return self._estimate(job) | {"refusal": None}
        except (InputError, OSError) as error:
            unknown = dict.fromkeys(["tokens", "weights_gb", "memory_gb", "disk_gb"])
            return unknown | {"refusal": str(error)}

    def _estimate(self, job: Job) -> dict[str, Any]:
        options, (outline, _) = job.parsed(), self._model(job.model)
        device, size, weight_size = self._hardware(options.device, options.dtype, outline)
        if job.experiment in ("run", "play"):
            work = self._games(options, outline, size)
        else:
            work = (self._anchor if job.experiment == "anchor" else self._order)(options)
        weights = outline.parameters * weight_size
        cached = min(work.live, Limits.on(device).live_tokens) * outline.cached * size
        return {
            "tokens": round(work.tokens),
            "weights_gb": weights / 1e9,
            "memory_gb": (weights + cached + _LIBRARIES) / 1e9,
            "disk_gb": work.disk / 1e9,
        }

    def _hardware(
        self, device: str, dtype: str, outline: Outline
    ) -> tuple[torch.device, int, float]:
        """And the bytes of an activation and of a weight. A card may be another machine's, and is
        taken to have bfloat16."""
        on_gpu = self._on_gpu or "cuda" in device
        place = torch.device("cuda") if on_gpu else placement(device).device
        if dtype == "auto":  # The choice is not known yet. On a card, it need not widen weights.
            dtype = "mixed-float32" if on_gpu else "float32"
        if on_gpu and dtype in ("4bit", "8bit"):
            dtype = f"bfloat16+{dtype}"
        precision = Precision.named(dtype, CPU if on_gpu else place)
        size = 4 if precision.mixed else precision.dtype.itemsize
        weight = precision.weights(outline.dtype).itemsize
        return place, size, precision.bits / 8 if precision.bits else weight

    def _games(self, options: PlayOptions, outline: Outline, size: int) -> _Work:
        plan = Schedule.of(options).with_layers(options.layers, outline.layers)
        settings, task = plan.settings, plan.task
        game, reasoning, games = settings.game, settings.reasoning, settings.games
        lengths = self._lengths(options.model, options.chat, task)
        readouts = task.average_readouts(forks=settings.forks)
        budget, choices = (
            reasoning.budget if reasoning else 0,
            sum(readouts[x] for x in task.scored_sites),
        )

        # These are all for one game.
        rounds = (game.min_rounds + game.max_rounds) / 2
        trunk, asked = rounds * lengths.round, rounds if settings.forks else 1
        tokens = trunk + asked * lengths.question + choices * budget
        readings = sum(readouts[site] for site in settings.sites) * (1 + len(settings.hooks))
        readings += choices * (reasoning.stages + 1) if reasoning else 0
        stored = readings * len(settings.layers or range(outline.layers)) * outline.d_model * size
        spans = (sum(readouts.values()) + 2) * (game.max_rounds + 2) if settings.attention else 0
        attention = 4 * spans * outline.layers * (outline.heads + 1)

        networks, variants = 1, 0.0
        if isinstance(options, RunOptions) and options.controls:
            networks = 2 if reasoning or not task.irrelevant() else 3
            if not reasoning:  # A flip goes on from the middle of its game, a twin from early on.
                attended = min(1, ATTENDED_GAMES / games) * (
                    lengths.rules + trunk + lengths.question
                )
                variants = options.flips * tokens / 2 + 1.5 * trunk + attended
        longest = lengths.rules + game.max_rounds * lengths.round + budget
        return _Work(
            tokens=games * (networks * tokens + variants),
            live=(options.batch_size or games) * longest,
            disk=games * (networks * stored + attention),
        )

    def _anchor(self, options: AnchorOptions) -> _Work:
        plan, (outline, tokenizer) = plan_of(options), self._model(options.model)
        items, text = len(plan.items), plan.stimuli(0, 0).text(plan.middle, "100").turn
        pairs = plan.rotations * sum(len(plan.conditions(i)) for i in range(items))
        if options.localise:
            pairs += items * (3 * options.windows + options.heads)
        tokens = 2 * pairs * (len(tokenizer.encode(text)) + _NUMERAL * plan.candidates)
        spans = 6 * plan.sentences * (plan.sentences + 3)  # three forms, from two sources
        attention = 4 * spans * outline.layers * (outline.heads + 1)
        return _Work(tokens, tokens / items, items * (attention + _TABLES))

    def _order(self, options: OrderOptions) -> _Work:
        items, longest_exact = lists_of(options).lengths, LONGEST_EXACT[options.method]
        drawn = 0.25 / options.tolerance**2  # at worst
        texts = zip(items, self._texts(options, items), strict=True)
        tokens = [(factorial(n) if n <= longest_exact else drawn) * text for n, text in texts]
        return _Work(sum(tokens), max(tokens), _TABLES * len(items))

    def _texts(self, options: OrderOptions, items: Sequence[int]) -> list[float]:
        """The tokens of each list of `order`."""
        if options.lists:
            encode, lists = self._model(options.model)[1].encode, load_lists(options.lists)
            return [len(encode(x.turn(range(len(x.items))))) for x in lists]
        task = card_of(options.model).task_for("buttons", options.game, options.prompt)
        lengths = self._lengths(options.model, options.chat, task)
        return [rounds * lengths.round + lengths.question for rounds in items]

    def _describe(self, model: str) -> tuple[Outline, Any]:
        with quiet():
            checkpoint = Checkpoint(model, trust_remote_code=self._trust)
            return checkpoint.outline(), checkpoint.tokenizer()

    def _lengths(self, model: str, chat: bool | None, task: Task) -> _Lengths:
        if (key := (model, chat, task.prompt, repr(task.game))) not in self._measured:
            self._measured[key] = _Lengths.of(Dialogue(self._model(model)[1], chat=chat), task)
        return self._measured[key]
