"""From a name, a folder or a model in memory to a checked `Engine`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from beliefprobe.errors import InputError
from beliefprobe.hooks import compat
from beliefprobe.hooks.devices import CPU, Device, free_memory, placement
from beliefprobe.hooks.engine import Engine
from beliefprobe.hooks.loading.checkpoints import Checkpoint
from beliefprobe.hooks.loading.choosing import Chooser, best_in_memory, measured
from beliefprobe.hooks.loading.rounding import Trial
from beliefprobe.hooks.precision import Precision


def load(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: Device = "auto",
    dtype: str = "auto",
    trial: Trial | None = None,
    trust_remote_code: bool = False,
) -> Engine:
    """Load NAME, NAME@REVISION or a folder, or adopt a model with its tokenizer, and check it.

    `device` may be a device map, and `dtype` may ask for quantised weights: see docs/models.md.
    `trial` gives texts of your task. On them the default precision is chosen, or the `rounding` of
    a named one is measured.
    """
    with quiet():
        if not isinstance(model, str | Path):
            engine = _adopt(model, tokenizer, device, dtype)
            if not trial:
                return engine
            return best_in_memory(engine, trial) if dtype == "auto" else measured(engine, trial)
        place = placement(device)
        named = None if dtype == "auto" else Precision.named(dtype, place.device)
        checkpoint = Checkpoint(str(model), trust_remote_code=trust_remote_code)
        chooser = Chooser(checkpoint, tokenizer, place)
        return chooser.named(named, trial) if named else chooser.best(trial)


def untrained_twin(engine: Engine, *, seed: int) -> Callable[[], Engine]:
    """A maker of the same architecture with fresh weights, drawn as its own class draws them.

    The maker does not hold the engine, which can be freed first to make room.
    """
    kind, config, tokenizer = type(engine.model), deepcopy(engine.model.config), engine.tokenizer
    device, products = engine.device, engine.network.products
    dtype = engine.model.dtype if products else engine.network.dtype
    if hasattr(engine.model, "get_base_model"):  # An adapter's wrapper has no architecture.
        kind = type(engine.model.get_base_model())

    def make() -> Engine:
        with quiet(), torch.device("meta"):  # A quantised model does not count all its weights.
            size = compat.fresh_model(kind, config, dtype).num_parameters() * dtype.itemsize
        if 1.1 * size > free_memory(device):
            raise MemoryError(
                f"An untrained copy of the model needs {size / 1e9:.1f} GB, which {device} lacks."
            )
        cards = [device] if device.type != "cpu" else []
        with quiet(), torch.random.fork_rng(cards, device_type=device.type), device:
            # Not the seed itself, with which a random network under study may have been made.
            torch.manual_seed((seed + 0x5EED) % 2**63)
            model = compat.fresh_model(kind, config, dtype)
        with quiet():
            return Engine(model.eval(), tokenizer, products)

    return make


def _adopt(model: Any, tokenizer: Any, device: Device, dtype: str) -> Engine:
    if isinstance(model, tuple):
        model, tokenizer = model
    if tokenizer is None:
        raise InputError("A model in memory needs its tokenizer: pass tokenizer=.")
    # Mixed arithmetic leaves the weights alone, so any model can have it.
    named = None if dtype == "auto" else Precision.named(dtype, CPU)
    engine = Engine(model, tokenizer, named.products if named else None)
    same_device = device == "auto" or placement(device).device.type == engine.device.type
    if not same_device or dtype not in ("auto", engine.precision):
        raise InputError(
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
