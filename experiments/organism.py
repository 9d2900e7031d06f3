"""A model organism: a small Llama, taught to play or to predict as a known agent does.

It is the suite's ground truth. Only its replies are taught, so where and how it keeps its memory
is its own affair, as with any other model.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from beliefprobe.experiments.lessons import Lessons, LogLessons, PlayLessons
from beliefprobe.experiments.logs import LogTexts
from beliefprobe.experiments.muon import Muon
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Dialogue
from beliefprobe.tasks import Agent, Prompt
from beliefprobe.tasks.buttons.cognition import Seen
from beliefprobe.tasks.buttons.history import GREEN, MISSING, RED
from beliefprobe.tasks.buttons.prompts import ORGANISM_PROMPT, Script
from beliefprobe.tasks.buttons.simulation import Policy
from beliefprobe.tasks.buttons.task import Buttons
from beliefprobe.tasks.protocol import LogTask

_BATCH = 16  # games
_RATE, _WARM_UP = 0.015, 30
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


class Organism:
    """In a task of the buttons it learns from the `agent`, and in any other from the ideal
    observer."""

    def __init__(self, agent: Any, task: Any, *, seed: int) -> None:
        self.tokenizer, self.lessons = (_reading if isinstance(task, LogTask) else _playing)(
            agent, task
        )
        # No run has a seed this large, so none meets a game that was taught.
        self._seed = seed + 2**63
        config: dict[str, Any] = {
            "vocab_size": len(self.tokenizer),
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_hidden_layers": 3,
            "num_attention_heads": 4,
            "max_position_embeddings": 8192,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0},
            "bos_token_id": None,
            "eos_token_id": self.tokenizer.eos_token_id,
        }
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._seed)  # A GPU's is left alone.
            self.model: Any = LlamaForCausalLM(LlamaConfig(**config))

    def train(self, steps: int) -> Iterator[None]:
        """Learn from new games at every step, and yield after each."""
        matrices = {w: None for w in self.model.model.layers.parameters() if w.ndim == 2}
        others = [w for w in self.model.parameters() if w not in matrices]
        muon = Muon(matrices)
        adam = torch.optim.AdamW(others, lr=_RATE, betas=(0.9, 0.98), weight_decay=0, fused=True)
        for step, batch in enumerate(self.lessons.batches(steps, _BATCH, seed=self._seed)):
            self.lessons.loss(self.model, batch).backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
            rate = adam.param_groups[0]["lr"] = _RATE * min((step + 1) / _WARM_UP, 1 - step / steps)
            muon.step(rate)
            adam.step()
            self.model.zero_grad()
            yield

    @torch.no_grad()
    def fidelity(self) -> float:
        """R² of its answers' logits for the agent's, in the worst round of 500 new games."""
        [batch] = self.lessons.batches(1, 500, seed=self._seed + 1)
        return 1 - float(self.lessons.errors(self.model, batch)[0][self.lessons.answers].max())


def _playing(agent: Policy, task: Buttons) -> tuple[Any, Lessons]:
    game, script = task.game, Script(task.prompt or Prompt.load(ORGANISM_PROMPT), task.game)
    offers = [np.array(x) for x in product([True, False], repeat=game.buttons) if any(x)]
    feedback = [script.feedback(0, outcome) for outcome in (RED, GREEN, MISSING)]
    core = _core([script.rules, script.question, *feedback, *(script.ask(1, x) for x in offers)])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|user|>", chat_template=_TEMPLATE
    )
    return tokenizer, PlayLessons(agent, game, Transcripts(Dialogue(tokenizer), script, game))


def _reading(agent: Agent | None, task: Any) -> tuple[Any, Lessons]:
    def teacher(games: Any) -> np.ndarray:
        if agent is None:
            return np.log(games.ideal)
        return agent.answer_logits(agent.states(Seen.of(games, task.game)))

    opening, _, cues, answers = task.page
    # A line of `watch` is its button's cue and then a colour, as a prediction is.
    ends = [x.removeprefix(cue) for x, cue in product(task.every_line, cues) if x.startswith(cue)]
    phrases = [opening, *cues, *answers, *(ends if len(cues) > 1 else task.every_line)]
    core = _core([*filter(None, phrases), *(x.lstrip("\n") for x in phrases if x.strip())])
    ours: dict[str, Any] = {"bos_token": "<|assistant|>", "eos_token": "<|user|>"}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, **ours)
    return tokenizer, LogLessons(teacher, task, LogTexts(Dialogue(tokenizer), task))


def _core(phrases: list[str]) -> Tokenizer:
    """One token for each phrase of the game, so that all rounds are equally long; else bytes."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("\n", "removed"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    core.decoder = decoders.ByteLevel()
    core.add_tokens(phrases)
    core.add_special_tokens(["<|user|>", "<|assistant|>"])
    return core
