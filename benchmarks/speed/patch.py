"""A layer × round patching sweep, beside its peers on the same pairs and cells."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from peers import Lens
from timed_models import TimedModel
from timing import OURS, Case, Way, fastest, say
from transformers import DynamicCache

from beliefprobe.experiments import expectations, patching
from beliefprobe.experiments.play import Player
from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.hooks.network import Network
from beliefprobe.study.analyses.patch import PatchOptions
from beliefprobe.tasks import Agent, Game, Prompt, simulate
from beliefprobe.tasks.buttons.counterfactuals import interchange_pairs
from beliefprobe.tasks.buttons.task import Buttons

AGENT = Agent(0, 0, 1, log_theta=4)


class Pair(NamedTuple):
    real: torch.Tensor
    other: torch.Tensor
    position: int  # of the outcome token that is patched


class Transformers:
    """Each pair's layers are one batch, which starts at the patched token from the clean cache.

    Every pass starts from the cache of the longest prefix that is known.
    """

    def __init__(self, model: Any, letters: list[int]) -> None:
        self.model, self.blocks, self.letters = model, Network(model).blocks, letters

    @torch.inference_mode()
    def sweep(self, pairs: list[Pair], *, attention: str) -> np.ndarray:
        self.model.set_attn_implementation(attention)
        shared = min(_common(pairs[0].real, x) for pair in pairs for x in pair[:2])
        rules = DynamicCache(config=self.model.config)
        self._run(pairs[0].real[None, :shared], rules)
        changes = []
        for real, other, position in pairs:
            cache, states = copy.deepcopy(rules), []
            clean = self._run(real[None, shared:], cache)
            cache.crop(position - len(real))
            source, start = copy.deepcopy(cache), _common(real, other)
            if start < position:
                source.crop(start - position)
            self._run(other[None, start : position + 1], source, partial(_keep, states))
            cache.batch_repeat_interleave(len(states))
            batch = real[position:].expand(len(states), -1)
            changes.append(self._run(batch, cache, partial(_patch, states)) - clean)
        return torch.stack(changes).cpu().numpy()

    def _run(self, tokens: torch.Tensor, cache: Any, hook: Any = None) -> torch.Tensor:
        with ExitStack() as stack:
            if hook:
                for layer, block in enumerate(self.blocks):
                    stack.enter_context(block.register_forward_hook(partial(hook, layer)))
            logits = self.model(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits[:, 0, self.letters].float()


def _keep(states: list, _layer: int, _block: Any, _inputs: Any, output: torch.Tensor) -> None:
    states.append(output[0, -1])


def _patch(states: list, layer: int, _block: Any, _inputs: Any, output: torch.Tensor) -> None:
    output[layer, 0] = states[layer]


def _common(one: torch.Tensor, other: torch.Tensor) -> int:
    length = min(len(one), len(other))
    return int((one[:length] == other[:length]).cumprod(0).sum())


@torch.inference_mode()
def lens_sweep(lens: Lens, pairs: list[Pair]) -> np.ndarray:
    """TransformerLens's own routine, given just these cells."""
    from transformer_lens.patching import generic_activation_patch, layer_pos_patch_setter

    bridge, changes = lens.bridge.eval(), []
    for real, other, position in pairs:
        _, cache = bridge.run_with_cache(
            other[None], names_filter=lambda x: "resid_post" in x or x.endswith(".hook_out")
        )
        clean, found = bridge(real[None])[0, -1, lens.letters].float(), []

        def metric(logits: torch.Tensor, found: list = found) -> torch.Tensor:
            found.append(logits[0, -1, lens.letters].float())
            return found[-1][0]

        cells = pd.DataFrame({"layer": range(bridge.cfg.n_layers), "pos": position})
        generic_activation_patch(
            bridge, real[None], cache, metric, layer_pos_patch_setter, "resid_post", index_df=cells
        )
        changes.append(torch.stack(found) - clean)
    return torch.stack(changes).cpu().numpy()


def cases(timed: TimedModel, *, large: bool) -> Iterator[Case]:
    case(timed.exact(), 4, "terse").run(1)  # In a long prompt, one token hardly matters.
    yield case(timed, ((4, 20) if timed.on_cpu else (20, 100))[large])


def case(timed: TimedModel, count: int, prompt: str = "standard") -> Case:
    """The whole residual is patched at the outcome token, in each layer."""
    engine, game = timed.engine, Game()
    player = Player(
        engine, Buttons(game, Prompt.load(prompt)), chat=None, forks=False, attention=False
    )
    history, swap = simulate(AGENT, game, games=100 + count), not player.aligned
    chosen = interchange_pairs(
        history, count, lag=PatchOptions.model_fields["lag"].default, swap=swap, seed=0
    )
    pairs, letters = [], list(player.transcripts.answer_tokens)
    for i, round in enumerate(chosen.rounds):
        places = [player.transcripts.ending(games, i) for games in chosen[:2]]
        tokens = (torch.as_tensor(x.tokens, device=engine.device) for x in places)
        pairs.append(Pair(*tokens, int(places[0].outcome[round - 1])))

    change = expectations.expected_change(Remembered(player.task, AGENT), chosen, "h", None)
    along, predicted = expectations.predictions(player.task, chosen, change)

    def ours() -> pd.DataFrame:
        cells = patching.grid(["outcome"], range(len(engine.network.blocks)), ["whole"])
        parts = patching.patch_cells(player, chosen, {}, cells, seed=0)
        return pd.concat(expectations.scored(x, chosen, along, predicted) for x in parts)

    table = ours().query("patch == 'whole'").sort_values(["game", "layer"])

    def check(changes: np.ndarray) -> None:
        """A peer that patches something else is no peer."""
        theirs = np.vecdot(changes, along[: len(changes), None]).ravel()
        mine = table.observed.to_numpy()[: len(theirs)]
        apart, reach = np.abs(theirs - mine).max(), np.abs(mine).max()
        say(f"apart by {apart:.2g}, where effects reach {reach:.2g}")
        assert engine.dtype != "float32" or apart < 0.02 * reach

    plain, lens = Transformers(timed.twin(), letters), Lens(timed.twin(), letters)
    attention = fastest("HF", partial(plain.sweep, pairs[:2]), "attention", ("sdpa", "eager"))
    share = sum(len(x.real) for x in pairs[:2]) / sum(len(x.real) for x in pairs)
    ways = {
        OURS: Way(ours),
        "HF cached": Way(partial(plain.sweep, pairs, attention=attention), check),
        "TL": Way(partial(lens_sweep, lens, pairs[:2]), check, share=share),
    }
    return Case("Patching", f"{len(pairs)} pairs", ways)
