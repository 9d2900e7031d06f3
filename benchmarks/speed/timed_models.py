"""The models that are timed. The engine was tuned on SmolLM2, GPT-2 and Qwen3, and no others."""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from beliefprobe import hooks
from beliefprobe.hooks.devices import pick_device
from beliefprobe.hooks.precision import DTYPES

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_AXES = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
SHAPES = {  # These get random weights.
    "neox": ("gpt_neox", (512, 2048, 12, 8, 8), 50_304),  # Pythia-70M at twice its depth
    "olmo2": ("olmo2", (512, 2048, 12, 8, 4), 50_304),
    "qwen3": ("qwen3", (512, 1536, 14, 8, 4), 49_152),  # Qwen3-0.6B at half its width and depth
    "llama-8b": ("llama", (4096, 14_336, 32, 32, 8), 128_256),
}


@dataclass
class TimedModel:
    name: str  # one of SHAPES, a hub name or a folder
    device: str
    dtype: str
    tokenizer: str  # for random weights
    settings: dict[str, Any] = field(default_factory=dict)  # of their config

    @property
    def trained(self) -> bool:
        return self.name not in SHAPES

    @property
    def on_cpu(self) -> bool:
        return pick_device(self.device).type == "cpu"

    @cached_property
    def engine(self) -> hooks.Engine:
        if self.trained:
            return hooks.load(self.name, device=self.device, dtype=self.dtype)
        kind, sizes, vocabulary = SHAPES[self.name]
        shape = dict(zip(_AXES.split(), sizes, strict=True), vocab_size=vocabulary)
        config = AutoConfig.for_model(kind, **shape | self.settings, max_position_embeddings=8192)
        torch.manual_seed(0)
        with pick_device(self.device):
            model = AutoModelForCausalLM.from_config(config, dtype=DTYPES[self.dtype])
        return hooks.load(model.eval(), AutoTokenizer.from_pretrained(self.tokenizer))

    def exact(self) -> "TimedModel":
        """For checking a peer, which 16 bits are too coarse for. Random weights get few layers, and
        are large enough for the context to matter."""
        spread = 1.5 * SHAPES[self.name][1][0] ** -0.5 if self.name in SHAPES else None
        settings = {"num_hidden_layers": 3, "initializer_range": spread}
        return replace(self, dtype="float32", settings=settings)

    def twin(self) -> Any:
        """The same weights in other modules, for a peer that changes the model it is given."""
        model = self.engine.model
        return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})

    def in_folder(self, command: Callable[..., Any], folder: str, **options: object) -> Any:
        """The dtype is named, or the command might choose a wider one than the peers have."""
        model, tokenizer = self.engine.model, self.engine.tokenizer
        return command(model, folder, tokenizer=tokenizer, dtype=self.dtype, **options)

    def in_new_folder(self, command: Callable[..., Any], **options: object) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            return self.in_folder(command, folder, **options)
