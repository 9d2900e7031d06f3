"""The small organism: a 3-layer Llama, whose tokenizer has a token for each phrase of its task."""

from itertools import product
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from beliefprobe.hooks import Engine, load
from beliefprobe.tasks.buttons.history import GREEN, MISSING, RED
from beliefprobe.tasks.buttons.prompts import Script
from beliefprobe.tasks.protocol import LogTask, Task

_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def newborn(task: Task, *, seed: int) -> Engine:
    tokenizer = _reading(task) if isinstance(task, LogTask) else _playing(task)
    config: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "max_position_embeddings": 8192,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0},
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # A GPU's is left alone.
        return load(LlamaForCausalLM(LlamaConfig(**config)), tokenizer)


def _playing(task: Task) -> Any:
    game, script = task.game, Script(task.prompt, task.game)
    offers = [np.array(x) for x in product([True, False], repeat=game.buttons) if any(x)]
    feedback = [script.feedback(0, outcome) for outcome in (RED, GREEN, MISSING)]
    core = _core([script.rules, script.question, *feedback, *(script.ask(1, x) for x in offers)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|user|>", chat_template=_TEMPLATE
    )


def _reading(task: LogTask) -> Any:
    opening, _, cues, answers = task.page
    # A line of `watch` is its button's cue and then a colour, as a prediction is.
    ends = [x.removeprefix(cue) for x, cue in product(task.every_line, cues) if x.startswith(cue)]
    phrases = [opening, *cues, *answers, *(ends if len(cues) > 1 else task.every_line)]
    core = _core([*filter(None, phrases), *(x.lstrip("\n") for x in phrases if x.strip())])
    ours: dict[str, Any] = {"bos_token": "<|assistant|>", "eos_token": "<|user|>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, **ours)


def _core(phrases: list[str]) -> Tokenizer:
    """One token for each phrase of the game, and bytes for any other text."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("\n", "removed"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    core.decoder = decoders.ByteLevel()
    core.add_tokens(phrases)
    core.add_special_tokens(["<|user|>", "<|assistant|>"])
    return core
