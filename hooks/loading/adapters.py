"""A pretrained model with a new LoRA adapter, which peft makes and saves."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from beliefprobe.errors import InputError
from beliefprobe.hooks.devices import is_out_of_memory
from beliefprobe.hooks.engine import Engine
from beliefprobe.hooks.loading.checkpoints import Checkpoint, require
from beliefprobe.hooks.loading.load import load, quiet


def check_adaptable(source: str, *, rank: int, trust_remote_code: bool) -> Checkpoint:
    """From its config alone, before any weights are downloaded."""
    require("peft", "Teaching a pretrained model trains an adapter", extra="adapters")
    checkpoint = Checkpoint(source, trust_remote_code=trust_remote_code)
    if checkpoint.adapted:
        raise InputError(
            f"{source} has an adapter already. Give its base model, or merge the two and save that."
        )
    with quiet():
        skeleton = checkpoint.skeleton()
    with _adapting(source), torch.device("meta"):
        _wrapped(skeleton, rank)
    return checkpoint


def with_adapter(source: str, *, rank: int, seed: int, **loading: Any) -> tuple[Engine, Any]:
    """An engine whose adapter alone requires gradients, and peft's model, which saves that."""
    engine = load(source, **loading)
    with _adapting(source), torch.random.fork_rng(devices=[]), quiet():
        torch.default_generator.manual_seed(seed)  # peft draws on the CPU, whatever the device.
        wrapper = _wrapped(engine.model, rank)
        engine = engine.computing_in(engine.network.products)
    config = wrapper.active_peft_config
    config.revision = engine.revision
    if Path(source).is_dir():
        config.base_model_name_or_path = str(Path(source).resolve())
    return engine, wrapper


def _wrapped(model: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    # A router of experts can be a matrix by its class, and yet return more than a product.
    routed = any(name.endswith(".router") for name, _ in model.named_modules())
    matrices: dict[str, Any] = {"target_modules": "all-linear"}
    matrices |= {"exclude_modules": ["router"]} if routed else {}
    config = LoraConfig(r=rank, lora_alpha=rank, task_type="CAUSAL_LM", **matrices)
    with quiet(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft puts it right by itself.
        return get_peft_model(model, config)


@contextmanager
def _adapting(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # peft refuses, or breaks a model's forward pass, in many ways.
        if is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split()).removesuffix(".")
        raise InputError(
            f"peft cannot put LoRA on the matrices of {name}: {reason}. Choose another model. To "
            "train this one yourself, `simulate --transcripts` writes games of the buttons."
        ) from error
