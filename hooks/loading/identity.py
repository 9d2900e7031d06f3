"""What makes a model the one it is: all its weights and its config, wherever it was loaded from."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import xxhash
from accelerate.utils import align_module_device

from beliefprobe.hooks.devices import to_host

_PART_BYTES = 1 << 24
# These say where a model came from, how it was started, or what a call returns.
_INCIDENTAL = {
    "architectures",
    "auto_map",
    "auto_mapping",
    "base_model_name_or_path",
    "dtype",
    "id2label",
    "inference_mode",
    "init_lora_weights",
    "label2id",
    "name_or_path",
    "output_attentions",
    "output_hidden_states",
    "pad_token_id",
    "return_dict",
    "revision",
    "torch_dtype",
    "use_cache",
}


def weights_digest(model: Any) -> str:
    """A hash of every byte that the model would save, with its buffers and quantisation scales.

    Names are left out, as an adapter's wrapper changes them.
    """
    digest = xxhash.xxh3_128()
    for tensor in _saved_tensors(model):
        digest.update(str(tuple(tensor.shape)).encode())
        for part in tensor.contiguous().flatten().view(torch.uint8).split(_PART_BYTES):
            digest.update(to_host(part).numpy().data)
    return digest.hexdigest()


def _saved_tensors(model: Any) -> Iterator[torch.Tensor]:
    for module in model.modules():
        children = dict(module.named_children())
        with align_module_device(module):  # It fetches weights that are offloaded.
            for name, value in module.state_dict().items():
                if isinstance(value, torch.Tensor) and name.partition(".")[0] not in children:
                    yield value


def weights_sample(model: Any) -> str:
    """A hash of 257 values of each weight. It is all that folders of the earlier formats hold."""
    digest = hashlib.sha256()
    for name, _ in list(model.named_parameters()):
        with align_module_device(model.get_submodule(name.rpartition(".")[0])):
            weight = model.get_parameter(name).detach()
            sample = weight.flatten()[:: weight.numel() // 257 + 1]
            digest.update(sample.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def config_of(model: Any) -> dict[str, Any]:
    """Its settings and those of any adapters, as JSON values under dotted keys."""
    adapters = {name: x.to_dict() for name, x in getattr(model, "peft_config", {}).items()}
    text = json.dumps(model.config.to_dict() | {"adapters": adapters}, default=_plain)
    return dict(_flattened(json.loads(text, parse_constant=str)))


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, set) else str(value)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key in _INCIDENTAL or key.startswith("_"):
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
