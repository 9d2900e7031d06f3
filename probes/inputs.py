"""What users hand to a probe, checked once."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from beliefprobe.errors import InputError, as_input_error

Layers = np.ndarray | torch.Tensor | Iterable[Any]


def by_layer(x: Layers) -> Iterator[Any]:
    if not isinstance(x, np.ndarray | torch.Tensor):
        return iter(x)
    if x.ndim not in (3, 4):
        raise InputError(f"x must be (row, layer, d_model), not {tuple(x.shape)}.")
    return (x[:, layer] for layer in range(x.shape[1]))


def by_head(layer: Any) -> list[Any]:
    """Each head's (row, d_head) in a layer of (row, head, d_head). Any other layer has none."""
    return list(layer.swapaxes(0, 1)) if getattr(layer, "ndim", 2) == 3 else []


def from_cache(
    cache: Any, positions: Any, *, texts: Any = None, hook: str = "resid_post"
) -> Tensor:
    """(row, layer, d_model) float32, from TransformerLens's `ActivationCache`.

    A row is read at each of `positions`, in the batch's entry given by `texts`. By default that is
    the only entry, or one entry for each position. `hook` is a name such as "mlp_out" or "z".
    """
    ending = rf"blocks\.(\d+)\.(?:attn\.)?hook_{re.escape(hook.rpartition('hook_')[2])}"
    names = {int(found[1]): name for name in list(cache) if (found := re.fullmatch(ending, name))}
    if not names or sorted(names) != list(range(len(names))):
        raise InputError(
            f"The cache must hold {hook} from layer 0 on; it has layers {sorted(names)}."
        )
    batched = getattr(cache, "has_batch_dim", True)
    layers = [cache[names[i]] if batched else cache[names[i]][None] for i in range(len(names))]
    batch, length = layers[0].shape[:2]
    cause = f"The cache has {batch} texts of {length} tokens, which these positions do not fit."
    with as_input_error(cause, IndexError, ValueError):
        entries, at = np.broadcast_arrays(np.arange(batch) if texts is None else texts, positions)
        entries, at = np.arange(batch)[entries.ravel()], np.arange(length)[at.ravel()]
    return torch.stack([x[entries, at].detach().flatten(1).float().cpu() for x in layers], 1)


def matrix(name: str, values: Any, rows: int, *, widen: bool = True) -> np.ndarray:
    """(row, column), in float64. A large float32 array is better widened on its device."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().to(torch.promote_types(values.dtype, torch.float32))
    narrow = not widen and getattr(values, "dtype", None) in (np.float32, torch.float32)
    with as_input_error(f"{name} is not an array of numbers", ValueError, TypeError, quote=True):
        values = np.asarray(values, dtype=np.float32 if narrow else float)
    if values.ndim > 2:
        raise InputError(f"{name} must be (row, column), not {values.shape}.")
    if values.shape[:1] != (rows,):
        raise InputError(f"{name} has shape {values.shape}, but groups has {rows} rows.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinity.")
    return values.reshape(rows, -1)


def labels(groups: Any, rounds: Any) -> tuple[np.ndarray, Any]:
    """Each row's game, and its round if there are rounds."""

    def checked(name: str, values: Any) -> np.ndarray:
        cause = f"{name} needs one label for each of the {len(groups)} rows."
        with as_input_error(cause, ValueError):
            values = np.asarray(values)
        if values.shape != (len(groups),) or pd.isna(values).any():
            raise InputError(cause)
        return values

    return checked("groups", groups), None if rounds is None else checked("rounds", rounds)


def pick_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cards = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if str(name) not in ["cpu", *cards, *(["cuda"] if cards else [])]:
        raise InputError(f"Probes run in float64 on cpu or cuda; '{name}' is not available.")
    return torch.device(name)
