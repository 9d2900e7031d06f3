"""From a name, a folder or a model in memory to a checked `Engine`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from beliefprobe.hooks.checkpoints import Checkpoint
from beliefprobe.hooks.devices import DTYPES, Device, free_memory, pick_precision, placement
from beliefprobe.hooks.engine import Engine


def load(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: Device = "auto",
    dtype: str = "auto",
    trust_remote_code: bool = False,
) -> Engine:
    """Load NAME, NAME@REVISION or a folder, or adopt a model with its tokenizer, and check it.

    `device` may be a device map, and `dtype` may ask for quantised weights: see docs/models.md.
    """
    with quiet():
        if not isinstance(model, str | Path):
            return _adopt(model, tokenizer, device, dtype)
        device_map, first = placement(device)
        precision, bits = pick_precision(dtype, first)
        checkpoint = Checkpoint(str(model), trust_remote_code=trust_remote_code)
        loaded = checkpoint.model(device_map, precision, bits)
        engine = _adopt(loaded, tokenizer or checkpoint.tokenizer(), "auto", "auto")
        engine.revision, engine.bits = checkpoint.revision, bits
        return engine


def untrained_twin(engine: Engine, *, seed: int) -> Callable[[], Engine]:
    """A maker of the same architecture with fresh weights, drawn as its own class draws them.

    The maker does not hold the engine, which can be freed first to make room.
    """
    kind, config, tokenizer = type(engine.model), deepcopy(engine.model.config), engine.tokenizer
    device, dtype = engine.device, DTYPES[engine.dtype]
    if hasattr(engine.model, "get_base_model"):  # An adapter's wrapper has no architecture.
        kind = type(engine.model.get_base_model())

    def make() -> Engine:
        with quiet(), torch.device("meta"):  # A quantised model does not count all its weights.
            size = kind._from_config(config, dtype=dtype).num_parameters() * dtype.itemsize
        if 1.1 * size > free_memory(device):
            raise MemoryError(
                f"An untrained copy of the model needs {size / 1e9:.1f} GB, which {device} lacks."
            )
        cards = [device] if device.type != "cpu" else []
        with quiet(), torch.random.fork_rng(cards, device_type=device.type), device:
            # Not the seed itself, with which a random network under study may have been made.
            torch.manual_seed((seed + 0x5EED) % 2**63)
            model = kind._from_config(config, dtype=dtype)
        with quiet():
            return Engine(model.eval(), tokenizer)

    return make


def _adopt(model: Any, tokenizer: Any, device: Device, dtype: str) -> Engine:
    if isinstance(model, tuple):
        model, tokenizer = model
    if tokenizer is None:
        raise ValueError("A model in memory needs its tokenizer: pass tokenizer=.")
    if not hasattr(model, "generate") or model.config.is_encoder_decoder:
        raise ValueError(f"{type(model).__name__} is not a causal language model.")
    if not tokenizer.encode("A B", add_special_tokens=False):
        raise ValueError(f"{tokenizer.name_or_path} has no tokenizer files; save them beside it.")
    engine = Engine(model, tokenizer)
    same_device = device == "auto" or placement(device)[1].type == engine.device.type
    if not same_device or dtype not in ("auto", engine.dtype):
        raise ValueError(
            f"This model is {engine.dtype} on {engine.device}, and a model in memory is used as "
            "it is. Convert it yourself, or leave out device and dtype."
        )
    return engine


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back transformers' load reports: what matters in them becomes an error here."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda make, args, kwargs: make(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
