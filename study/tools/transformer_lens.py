"""A stored game, or pairs of games, in TransformerLens, which is imported nowhere else."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.options import Reloading
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.targets import CHOOSING
from beliefprobe.tasks.episodes import NoPairsError

if TYPE_CHECKING:
    from torch import Tensor

    from beliefprobe.hooks import Engine


class Lens(NamedTuple):
    bridge: Any  # a TransformerBridge
    tokens: "Tensor"  # (1, pos), with any BOS that the model was given
    positions: pd.DataFrame  # site, round, position; and stage, along a trace


class LensPairs(NamedTuple):
    bridge: Any
    base: "Tensor"  # (row, pos): the real games, padded on the right
    source: "Tensor"  # the same with one outcome flipped
    positions: "Tensor"  # (row,): of the token at which the answer is read
    targets: "Tensor"  # (row,): which of the scored tokens the model chooses in the source
    logits: Callable[["Tensor"], "Tensor"]  # from such rows to the scored tokens' logits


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

    bridge = (
        _bridge(run, reload(run, Reloading.parse(loading)), loading) if bridge is None else bridge
    )
    positions = pd.DataFrame(rows).sort_values("position", kind="stable", ignore_index=True)
    return Lens(bridge, torch.tensor([tokens], device=bridge.cfg.device), positions)


def pairs_to_lens(
    run: str | Path | Run, *, pairs: int = 100, lag: int = 3, **loading: Any
) -> LensPairs:
    """The pairs of games that `patch` takes, with a row for each fork of their questions. Only rows
    in which the flip changes the model's choice are kept, as DAS would get the others for free."""
    import torch

    from beliefprobe.experiments.patching import aligned_forks

    run = Run.open(run).require_complete().require_direct()
    player = seat(run, reload(run, Reloading.parse(loading)))
    chosen = run.task.pairs(run.halves[1], pairs, lag=lag, swap=not player.aligned, seed=run.seed())
    texts, targets, reader = [], [], player.reader()
    for i in range(len(chosen.rounds)):
        for both in zip(*aligned_forks(player, chosen, i), strict=True):
            before, after = (
                int(x.logprobs.argmax())
                for x in reader.read([y.query(relative=True) for y in both])
            )
            if before != after:
                texts.append([torch.tensor(fork.tokens) for fork in both])
                targets.append(after)
    if not texts:
        raise NoPairsError("In none of these pairs does the flip change the model's choice.")
    bridge, answers = (
        _bridge(run, player.engine, loading).eval(),
        list(player.transcripts.answer_tokens),
    )
    padding = min(
        set(range(player.engine.network.vocabulary))
        - {int(x) for both in texts for x in torch.cat(both)}
    )
    base, source = (
        torch.nn.utils.rnn.pad_sequence(list(own), True, padding).to(bridge.cfg.device)
        for own in zip(*texts, strict=True)
    )

    def last(tokens: "Tensor") -> "Tensor":
        return (tokens != padding).sum(1) - 1

    def logits(tokens: "Tensor") -> "Tensor":
        return bridge(tokens)[range(len(tokens)), last(tokens)][:, answers]

    return LensPairs(bridge, base, source, last(base), torch.tensor(targets), logits)


def _bridge(run: Run, engine: "Engine", loading: dict[str, Any]) -> Any:
    from transformer_lens.model_bridge.sources import build_bridge_from_module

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
