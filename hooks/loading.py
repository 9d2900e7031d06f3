"""From a name, a folder or a model in memory to an `Engine`, or to one clear message."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RepositoryNotFoundError,
)
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
)
from transformers.utils import logging

from beliefprobe.hooks.devices import DTYPES, free_memory, pick_device, pick_dtype
from beliefprobe.hooks.engine import Engine


def load(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: str = "auto",
    dtype: str = "auto",
    trust_remote_code: bool = False,
) -> Engine:
    """Load a hub name or a folder, or adopt a loaded model with its tokenizer, and check it."""
    with quiet():
        if not isinstance(model, str | Path):
            return _adopt(model, tokenizer, device, dtype)
        name, place = str(model), pick_device(device)
        options: dict[str, Any] = {"trust_remote_code": trust_remote_code}
        precision = pick_dtype(dtype, place)
        with _explained(name):
            config = AutoConfig.from_pretrained(name, **options)
        _check_architecture(name, config, trust_remote_code)
        with _explained(name):
            tokenizer = tokenizer or AutoTokenizer.from_pretrained(name, **options)
            result: Any = AutoModelForCausalLM.from_pretrained(
                name,
                dtype=precision,
                device_map=place,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
        loaded, info = result
        if missing := sorted(info["missing_keys"]):  # transformers has filled them with noise.
            raise ValueError(
                f"{name} is not a whole causal language model: it has no weights for {missing[0]}."
            )
        engine = _adopt(loaded, tokenizer, "auto", "auto")
        if not Path(name).is_dir():  # The cache keeps each commit in a folder named after it.
            engine.revision = (
                Path(str(try_to_load_from_cache(name, "config.json"))).parent.name or None
            )
        return engine


def untrained_twin(engine: Engine, *, seed: int) -> Callable[[], Engine]:
    """A maker of the same architecture with fresh weights, drawn as its own class draws them.

    The maker does not hold the engine, which can be freed first to make room.
    """
    kind, config, tokenizer = type(engine.model), deepcopy(engine.model.config), engine.tokenizer
    device, dtype = engine.device, DTYPES[engine.dtype]
    if hasattr(engine.model, "get_base_model"):  # An adapter's wrapper has no architecture.
        kind = type(engine.model.get_base_model())
    size = engine.model.num_parameters() * dtype.itemsize

    def make() -> Engine:
        if size > free_memory(device):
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


def _adopt(model: Any, tokenizer: Any, device: str, dtype: str) -> Engine:
    if isinstance(model, tuple):
        model, tokenizer = model
    if tokenizer is None:
        raise ValueError("A model in memory needs its tokenizer: pass tokenizer=.")
    if not hasattr(model, "generate") or model.config.is_encoder_decoder:
        raise ValueError(f"{type(model).__name__} is not a causal language model.")
    if not tokenizer.encode("A B", add_special_tokens=False):
        raise ValueError(f"{tokenizer.name_or_path} has no tokenizer files; save them beside it.")
    engine = Engine(model, tokenizer)
    same_device = device == "auto" or pick_device(device).type == engine.device.type
    if not same_device or dtype not in ("auto", engine.dtype):
        raise ValueError(
            f"This model is {engine.dtype} on {engine.device}, and a model in memory is used as "
            "it is. Convert it yourself, or leave out device and dtype."
        )
    return engine


def _check_architecture(name: str, config: Any, trust_remote_code: bool) -> None:
    """Refuse what the config gives away, before any weights are downloaded."""
    saved_as = (config.architectures or [type(config).__name__])[0]
    has_class = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or trust_remote_code
    if not has_class or config.is_encoder_decoder or saved_as.endswith("ForMaskedLM"):
        raise ValueError(
            f"{name} is a {saved_as}, not a causal language model. "
            "The game needs a decoder-only model that predicts the next token."
        )


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each file format and hub client raises errors of its own.
        raise ValueError(_explain(name, error)) from error


def _explain(name: str, error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, GatedRepoError):
            return (
                f"{name} is gated. Ask for access at https://huggingface.co/{name}, "
                "then log in with `hf auth login`."
            )
        if isinstance(cause, RepositoryNotFoundError | HFValidationError):
            return (
                f"{name} is neither a folder nor a model on the Hugging Face hub. "
                "Check the spelling; for a private model, log in with `hf auth login`."
            )
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code in (401, 403):
            return (
                f"The hub refused {name}: it is unknown, private or gated. "
                "Check the spelling, and that `hf auth login` has a token with access to it."
            )
        cause = cause.__cause__ or cause.__context__
    if "trust_remote_code" in str(error):
        return f"{name} runs code of its own. If you trust it, pass --trust-remote-code."
    return f"Could not load {name}: {' '.join(str(error).split())}"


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
