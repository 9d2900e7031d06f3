"""What a job will take, from its model's config and tokenizer. No weights are loaded."""

from functools import cache
from math import factorial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.fitting.orders import AUTO_EXACT, MAX_EXACT
from beliefprobe.hooks import Dialogue
from beliefprobe.hooks.checkpoints import Checkpoint, Outline
from beliefprobe.hooks.devices import Limits, pick_device, pick_precision, placement
from beliefprobe.hooks.loading import quiet
from beliefprobe.study import defaults
from beliefprobe.study.anchors import plan_of
from beliefprobe.study.control import ATTENDED_GAMES
from beliefprobe.study.manifest import Settings
from beliefprobe.study.models import card_of
from beliefprobe.study.planning import Plan
from beliefprobe.study.studies import Job
from beliefprobe.tasks import Game, Prompt, simulate
from beliefprobe.tasks.lists import load_lists
from beliefprobe.tasks.prompts import Script
from beliefprobe.tasks.samplers import Random
from beliefprobe.tasks.targets import CHOOSING, average_readouts

_LIBRARIES = 1e9  # bytes of memory
_NUMERAL = 3  # tokens that a candidate number adds to a text


class _Work(NamedTuple):
    tokens: float
    live: float  # the most tokens whose keys and values are wanted at once
    disk: float


class _Lengths(NamedTuple):
    """In tokens."""

    rules: float
    round: float
    question: float

    @classmethod
    def of(cls, dialogue: Dialogue, prompt: Prompt, game: Game) -> "_Lengths":
        transcripts = Transcripts(dialogue, Script(prompt, game), game)
        history = simulate(Random(), game, games=8, seed=0, forks=False)
        spans = np.concatenate([transcripts.ending(history, i).spans for i in range(8)])
        rules, *rounds, question = np.bincount(spans, minlength=transcripts.n_spans)
        return cls(rules / 8, sum(rounds) / history.rounds.sum(), question / 8)


class Costs:
    def __init__(self, *, on_gpu: bool, trust_remote_code: bool) -> None:
        self._on_gpu, self._trust = on_gpu, trust_remote_code
        self._model, self._lengths = cache(self._describe), cache(self._measure)
        self._precision = cache(pick_precision)

    def of(self, job: Job) -> dict[str, Any]:
        """tokens, weights_gb, memory_gb and disk_gb; or the `refusal` that the job would meet."""
        try:
            return self._estimate(job) | {"refusal": None}
        except (ValueError, OSError) as error:
            unknown = dict.fromkeys(["tokens", "weights_gb", "memory_gb", "disk_gb"])
            return unknown | {"refusal": str(error)}

    def _estimate(self, job: Job) -> dict[str, Any]:
        options, (outline, _) = job.arguments(), self._model(job.model)
        on_gpu = self._on_gpu or "cuda" in options["device"]
        device = (
            torch.device("cuda")
            if on_gpu
            else pick_device("cpu" if options["device"] == "cpu" else "auto")
        )
        if not on_gpu:
            placement(options["device"])  # It refuses an unknown one.
        # That card may be another machine's, and is taken to have bfloat16.
        dtype, bits = self._precision(options["dtype"], torch.device("cpu") if on_gpu else device)
        size = 2 if on_gpu and "float" not in options["dtype"] else dtype.itemsize
        if job.experiment in ("run", "play"):
            work = self._games(job, options, outline, size)
        else:
            work = (self._anchor if job.experiment == "anchor" else self._order)(job, options)
        weights = outline.parameters * (bits / 8 if bits else size)
        cached = min(work.live, Limits.on(device).live_tokens) * outline.cached * size
        sizes = {
            "weights_gb": weights,
            "memory_gb": weights + cached + _LIBRARIES,
            "disk_gb": work.disk,
        }
        return {"tokens": round(work.tokens), **{name: x / 1e9 for name, x in sizes.items()}}

    def _games(self, job: Job, options: dict[str, Any], outline: Outline, size: int) -> _Work:
        asked = {x: options[x] for x in {*Settings.model_fields} & {*options} - {"layers"}}
        plan = Plan.of(job.model, Path(job.name), **asked).with_layers(
            options.get("layers"), outline.layers
        )
        settings, game = plan.settings, plan.settings.game
        lengths = self._lengths(job.model, options.get("chat"), settings.prompt, game)
        readouts = average_readouts(game, forks=settings.forks)
        trunk, choices = readouts["outcome"] * lengths.round, sum(readouts[x] for x in CHOOSING)
        tokens = trunk + readouts["answer"] * lengths.question
        widths = outline.d_model * (1 + len(settings.hooks))
        reading = len(settings.layers or range(outline.layers)) * size
        stored = sum(readouts[site] for site in settings.sites) * reading * widths
        if reasoning := settings.reasoning:
            tokens += choices * reasoning.budget
            stored += choices * (reasoning.stages + 1) * reading * outline.d_model
        attention = (
            4 * outline.layers * (outline.heads + 1) * (game.max_rounds + 2) * settings.attention
        )
        disk, more = stored + (sum(readouts.values()) + 2) * attention, 0.0
        if job.experiment == "run" and options.get("controls", True):
            networks = 1 if reasoning else 2
            # A flip goes on from the middle of its game, and a twin from near the start.
            variants = options.get("flips", defaults.FLIPS) * tokens / 2 + 1.5 * trunk
            tokens += networks * tokens + variants * (not reasoning)
            disk += networks * stored + reading * widths * (not reasoning)
            more = min(settings.games, ATTENDED_GAMES) * (lengths.rules + trunk + lengths.question)
        longest = (
            lengths.rules + game.max_rounds * lengths.round + (reasoning.budget if reasoning else 0)
        )
        live = options.get("batch_size", settings.games) * longest
        return _Work(settings.games * tokens + more, live, settings.games * disk)

    def _anchor(self, job: Job, options: dict[str, Any]) -> _Work:
        plan, (outline, tokenizer) = plan_of(options), self._model(job.model)
        text = len(tokenizer.encode(plan.stimuli(0, 0).text(plan.middle, "100").turn))
        texts = 2 * plan.rotations * sum(len(plan.conditions(i)) for i in range(len(plan.items)))
        if options.get("localise", True):
            edits = 3 * options.get("windows", defaults.WINDOWS) + options.get(
                "heads", defaults.HEADS
            )
            texts += 2 * edits * len(plan.items)
        tokens = texts * (text + _NUMERAL * plan.candidates)
        attention = (
            24 * outline.layers * (outline.heads + 1) * (plan.sentences + 3) * plan.sentences
        )
        return _Work(tokens, tokens / len(plan.items), len(plan.items) * (attention + 1e5))

    def _order(self, job: Job, options: dict[str, Any]) -> _Work:
        if "lists" in options:
            tokenizer = self._model(job.model)[1]
            turns = [
                (len(x.items), x.turn(range(len(x.items)))) for x in load_lists(options["lists"])
            ]
            lists = [(items, float(len(tokenizer.encode(turn)))) for items, turn in turns]
        else:
            card, rounds = card_of(job.model), options.get("rounds", defaults.ORDER_ROUNDS)
            game, prompt = (
                options.get("game") or card.game or Game(),
                card.wording(options["prompt"]),
            )
            lengths = self._lengths(job.model, options.get("chat"), prompt, game)
            lists = [(rounds, rounds * lengths.round + lengths.question)] * options.get(
                "games", defaults.ORDER_GAMES
            )
        exact = {"exact": MAX_EXACT, "monte-carlo": 0}.get(options.get("method", ""), AUTO_EXACT)
        drawn = 0.25 / options.get("tolerance", defaults.TOLERANCE) ** 2  # at worst
        tokens = [(factorial(items) if items <= exact else drawn) * text for items, text in lists]
        return _Work(sum(tokens), max(tokens), 2e4 * len(lists))

    def _describe(self, model: str) -> tuple[Outline, Any]:
        with quiet():
            checkpoint = Checkpoint(model, trust_remote_code=self._trust)
            return checkpoint.outline(), checkpoint.tokenizer()

    def _measure(self, model: str, chat: bool | None, prompt: Prompt, game: Game) -> _Lengths:
        return _Lengths.of(Dialogue(self._model(model)[1], chat=chat), prompt, game)
