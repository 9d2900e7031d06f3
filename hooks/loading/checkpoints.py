"""From a hub name or a folder to a model with all its weights, or to one clear message."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from weakref import finalize

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    BitsAndBytesConfig,
)

from beliefprobe.errors import InputError
from beliefprobe.hooks.devices import is_out_of_memory
from beliefprobe.hooks.precision import DTYPES


class Outline(NamedTuple):
    """A model's sizes, from its config alone."""

    parameters: int
    layers: int
    d_model: int
    heads: int
    cached: int  # numbers in one token's keys and values
    dtype: torch.dtype  # in which the weights are stored
    quantised: bool


class Checkpoint:
    """A folder, NAME or NAME@REVISION. It holds a model, or a PEFT adapter that names one."""

    def __init__(self, source: str, *, trust_remote_code: bool) -> None:
        local = Path(source).is_dir()
        self.name, _, revision = (source, "", "") if local else source.partition("@")
        if revision and Path(self.name).is_dir():
            raise InputError(f"{self.name} is a folder, which has no revisions.")
        self._hub: dict[str, Any] = {"revision": revision or None}
        self._options = self._hub | {"trust_remote_code": trust_remote_code}
        adapter = self._file("adapter_config.json")
        config = self._file("config.json", needed=not adapter)
        if not (found := config or adapter):
            raise InputError(f"{source} has no config.json. Name the folder of a saved model.")
        self.revision = None if local else found.parent.name  # The cache names it after the commit.
        self._base, self.adapted = None, bool(adapter)
        if adapter:
            require("peft", f"{source} is an adapter", extra="adapters")
            if not self._file("adapter_model.safetensors"):
                raise InputError(f"{source} has no adapter_model.safetensors.")
        if adapter and not config:
            self._base = Checkpoint(_base_of(adapter), trust_remote_code=trust_remote_code)

    def tokenizer(self) -> Any:
        if self._base and not self._file("tokenizer_config.json"):
            return self._base.tokenizer()
        with _explained(self.name):  # mistral-common's tokenizers give no offsets or template.
            return AutoTokenizer.from_pretrained(self.name, mistral_format=False, **self._options)

    def model(self, device_map: Any, dtype: torch.dtype, bits: int | None) -> Any:
        if not self._base:
            return self._whole_model(device_map, dtype, bits)
        model = self._base.model(device_map, dtype, bits)
        with _explained(self.name):
            report = model.load_adapter(self.name, adapter_kwargs=dict(self._hub))
        if odd := sorted({*report.missing_keys, *report.unexpected_keys}):
            raise InputError(f"{self.name} does not fit {self._base.name}, as at {odd[0]}.")
        return model

    def outline(self) -> Outline:
        if self._base:
            return self._base.outline()
        (config, _), model = self._architecture(), self.skeleton()
        dtype = config.dtype if config.dtype in DTYPES.values() else torch.float32
        text = config.get_text_config()
        layers = list(text.per_layer_config)  # Gemma-4's layers have heads of two sizes.
        return Outline(
            parameters=model.num_parameters(),
            layers=text.num_hidden_layers,
            d_model=text.hidden_size,
            heads=max(map(_heads, layers)),
            cached=sum(map(_cached, layers)),
            dtype=dtype,
            quantised=bool(getattr(config, "quantization_config", None)),
        )

    def skeleton(self) -> Any:
        """The model without its weights."""
        config, kind = self._architecture()
        with torch.device("meta"), _explained(self.name):
            return kind.from_config(config, trust_remote_code=self._options["trust_remote_code"])

    def weight_files(self) -> list[Path]:
        """Of the whole model under any adapter, once that has been loaded."""
        if self._base:
            return self._base.weight_files()
        names = {"model.safetensors"}
        if index := self._file("model.safetensors.index.json"):
            names = set(json.loads(index.read_bytes())["weight_map"].values())
        return list(filter(None, map(self._file, sorted(names))))

    def _architecture(self) -> tuple[Any, Any]:
        with _explained(self.name):
            config = AutoConfig.from_pretrained(self.name, **self._options)
        return config, _model_class(self.name, config, self._options["trust_remote_code"])

    def _whole_model(self, device_map: Any, dtype: torch.dtype, bits: int | None) -> Any:
        config, kind = self._architecture()
        if bits and getattr(config, "quantization_config", None):
            raise InputError(f"{self.name} is quantised already. Leave {bits}bit out of the dtype.")
        options, scratch = self._options | _quantisation(bits, dtype), TemporaryDirectory()
        with _explained(self.name):
            model, report = kind.from_pretrained(
                self.name,
                dtype=dtype,
                device_map=device_map,
                offload_folder=scratch.name,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
        finalize(model, scratch.cleanup)
        if missing := sorted(report["missing_keys"]):  # transformers has filled them with noise.
            raise InputError(
                f"{self.name} is not a whole causal language model: it has no weights for "
                f"{missing[0]}."
            )
        return model

    def _file(self, name: str, *, needed: bool = False) -> Path | None:
        """None if there is no such file; or, unless it is `needed`, if the hub is out of reach."""
        with _explained(self.name):
            if Path(self.name).is_dir():
                return path if (path := Path(self.name, name)).is_file() else None
            try:
                return Path(hf_hub_download(self.name, name, **self._hub))
            except EntryNotFoundError as error:
                if needed and isinstance(error, LocalEntryNotFoundError):
                    raise
                return None


def _heads(layer: Any) -> int:
    return getattr(layer, "num_attention_heads", 0)


def _cached(layer: Any) -> int:
    d_head = getattr(layer, "head_dim", None) or layer.hidden_size // max(_heads(layer), 1)
    return 2 * (getattr(layer, "num_key_value_heads", None) or _heads(layer)) * d_head


def _base_of(adapter: Path) -> str:
    with _explained(str(adapter)):
        settings = dict(json.loads(adapter.read_bytes()))
    if not (name := settings.get("base_model_name_or_path")) or not isinstance(name, str):
        raise InputError(f"{adapter} names no base_model_name_or_path.")
    return f"{name}@{settings['revision']}" if settings.get("revision") else name


def _model_class(name: str, config: Any, trust_remote_code: bool) -> Any:
    """Refuses what the config gives away, before any weights are downloaded."""
    saved_as = (config.architectures or [type(config).__name__])[0]
    if not (config.is_encoder_decoder or saved_as.endswith("ForMaskedLM")):
        if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
            return AutoModelForCausalLM
        if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return AutoModelForImageTextToText
        if trust_remote_code:
            return AutoModelForCausalLM
    raise InputError(
        f"{name} is a {saved_as}, not a causal language model. "
        "The game needs a decoder-only model that predicts the next token."
    )


def _quantisation(bits: int | None, dtype: torch.dtype) -> dict[str, Any]:
    if not bits:
        return {}
    require("bitsandbytes", f"{bits}-bit weights were asked for", extra="quantise")
    config = BitsAndBytesConfig(
        load_in_8bit=bits == 8,
        load_in_4bit=bits == 4,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
    )
    return {"quantization_config": config}


def require(package: str, cause: str, *, extra: str) -> None:
    if not find_spec(package):
        raise InputError(f"{cause}, which needs {package}: install the extra [{extra}].")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each file format and hub client raises errors of its own.
        raise InputError(_explain(name, error)) from error


def _explain(name: str, error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, GatedRepoError):
            return (
                f"{name} is gated. Ask for access at https://huggingface.co/{name}, "
                "then log in with `hf auth login`."
            )
        if isinstance(cause, RevisionNotFoundError):
            return f"{name} has no such revision. Give a branch, a tag or a commit after the @."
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
    if is_out_of_memory(error):
        return f"{name} does not fit in memory. Try --dtype 4bit, or --device balanced."
    if isinstance(error, LocalEntryNotFoundError):
        return f"{name} is no folder, and the hub did not send it. Check the name and the network."
    reason = " ".join(str(error).split()).removesuffix(".")
    return (
        f"Could not load {name}: {reason}. Check that its config, tokenizer and safetensors "
        "weights are whole, and that any device map names its modules."
    )
