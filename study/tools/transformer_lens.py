"""`to_lens`: a stored game in TransformerLens, which is imported nowhere else."""

from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.options import Reloading
from beliefprobe.study.record.loading import reload
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.targets import CHOOSING

if TYPE_CHECKING:
    from torch import Tensor


class Lens(NamedTuple):
    bridge: Any  # a TransformerBridge
    tokens: "Tensor"  # (1, pos), with any BOS that the model was given
    positions: pd.DataFrame  # site, round, position; and stage, along a trace


def to_lens(
    run: str | Path | Run,
    game: int,
    *,
    site: str | None = None,
    round: int | None = None,
    bridge: Any = None,
    **loading: Any,
) -> Lens:
    """The game up to one readout, by default its final answer, with every readout on the way.

    Give an earlier `bridge` to skip loading. The other options are those of `controls`.
    """
    run = Run.open(run)
    texts, site = run.texts(game), site or run.task.answer_site
    round = max(number for _, number in texts) if round is None else round
    tokens = run.tokens(site, game, round)
    # Forks, other thoughts and turns that the template rewrote are not part of this text.
    rows = [
        {"site": name, "round": number, "position": len(text) - 1}
        for (name, number), text in texts.items()
        if np.array_equal(text, tokens[: len(text)])
    ]
    if run.settings.reasoning and site in CHOOSING:
        along = run.traces(site).set_index(["game", "round"]).positions[game, round]
        rows += [
            {"site": "trace", "round": round, "position": at, "stage": stage}
            for stage, at in enumerate(along)
        ]
    import torch

    bridge = _bridge(run, loading) if bridge is None else bridge
    positions = pd.DataFrame(rows).sort_values("position", kind="stable", ignore_index=True)
    return Lens(bridge, torch.tensor([tokens], device=bridge.cfg.device), positions)


def _bridge(run: Run, loading: dict[str, Any]) -> Any:
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    engine = reload(run, Reloading.parse(loading))
    # TransformerLens changes what it is given, and a model in memory is the user's.
    ours = isinstance(loading.get("model"), str | Path | None)
    model = engine.model if ours else deepcopy(engine.model)
    if getattr(model, "peft_config", None):
        raise InputError("TransformerLens would misread an adapter. Merge it into its model first.")
    if engine.network.mixed:  # TransformerLens computes in the dtype of the weights.
        model = model.float()
    return build_bridge_from_module(
        model,
        type(model).__name__,
        hf_config=deepcopy(model.config),
        tokenizer=deepcopy(engine.tokenizer),
        model_name=run.settings.model,
    )
