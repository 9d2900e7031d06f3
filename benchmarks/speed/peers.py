"""The same games, played as well as users of transformers, nnsight or TransformerLens could.

Each peer reads all layers at the three sites and the letters' probabilities, round by round. They
are spared what beliefprobe also does: tokenising, summing attention, and writing to disk. Their
batches hold games of about equal length.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from beliefprobe.hooks.network import Network
from beliefprobe.study import Run


@dataclass(frozen=True)
class Turn:
    """One forward pass of one game."""

    tokens: list[int]  # the whole text so far
    reads: dict[tuple[str, int], int]  # (site, round) -> position
    discard: int = 0  # the tokens at the end that belong to a fork


Games = dict[int, list[Turn]]
Reads = dict[tuple[str, int, int], Tensor]  # (site, game, round) -> (layer, d_model)


def turns_of(run: Run) -> Games:
    games: Games = {}
    for game, last in enumerate(run.history.rounds.tolist()):
        turns = games[game] = []
        for done in range(last + 1):
            reads = {("outcome", done): len(run.tokens("outcome", game, done)) - 1} if done else {}
            decision = run.tokens("decision", game, done + 1) if done < last else []
            if done == last or (done and run.settings.forks):
                answer = run.tokens("answer", game, done)
                fork = len(answer) - reads["outcome", done] - 1 if run.settings.forks else 0
                turns.append(Turn(answer, reads | {("answer", done): len(answer) - 1}, fork))
                reads = {}
            if decision:
                turns.append(Turn(decision, reads | {("decision", done + 1): len(decision) - 1}))
    return games


def _shared_start(games: Games) -> list[int]:
    columns = zip(*(turns[0].tokens[:-1] for turns in games.values()), strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def _batches(games: Games, size: int) -> Iterator[list[int]]:
    order = sorted(games, key=lambda game: len(games[game]))
    return (order[i : i + size] for i in range(0, len(order), size))


def _wanted(turns: dict[int, Turn], shifts: Sequence[int]) -> tuple[list[Any], Tensor, Tensor]:
    """The names of the reads, and their rows and columns in a padded batch."""
    found = [
        ((site, game, round), row, position + shift)
        for row, ((game, turn), shift) in enumerate(zip(turns.items(), shifts, strict=True))
        for (site, round), position in turn.reads.items()
    ]
    names, rows, columns = zip(*found, strict=True)
    return list(names), torch.tensor(rows), torch.tensor(columns)


class Transformers:
    """A key-value cache, one unembedded position, finished games dropped, forks cropped off, and
    the rules computed once and copied into each batch."""

    def __init__(self, model: Any, letters: list[int]) -> None:
        self.model, self.blocks, self.letters = model, Network(model).blocks, letters

    @torch.inference_mode()
    def play(self, games: Games, *, size: int, attention: str) -> Reads:
        self.model.set_attn_implementation(attention)
        device, reads = self.model.device, {}
        rules, start = _shared_start(games), DynamicCache(config=self.model.config)
        self.model(torch.tensor([rules], device=device), past_key_values=start, logits_to_keep=1)
        for batch in _batches(games, size):
            cache = copy.deepcopy(start)
            cache.batch_repeat_interleave(len(batch))
            mask = torch.ones(len(batch), len(rules), dtype=torch.long, device=device)
            seen = dict.fromkeys(batch, len(rules))
            for step in range(len(games[batch[-1]])):
                live = [row for row, game in enumerate(seen) if step < len(games[game])]
                if len(live) < len(seen):
                    cache.batch_select_indices(torch.tensor(live, device=device))
                    mask = mask[live]
                turns = {game: games[game][step] for game in seen if step < len(games[game])}
                mask = self._extend(cache, mask, turns, seen, reads)
                seen = {game: len(turn.tokens) - turn.discard for game, turn in turns.items()}
        return reads

    def _extend(
        self, cache: Any, mask: Tensor, turns: dict[int, Turn], seen: dict[int, int], reads: Reads
    ) -> Tensor:
        new = [turn.tokens[seen[game] :] for game, turn in turns.items()]
        width = max(map(len, new))
        ids = torch.tensor([[-1] * (width - len(x)) + x for x in new], device=mask.device)
        mask = torch.cat([mask, ids >= 0], dim=1)
        names, rows, columns = _wanted(turns, [width - len(turn.tokens) for turn in turns.values()])
        logits, kept = self._forward(
            (rows.to(mask.device), columns.to(mask.device)),
            input_ids=ids.clamp(min=0),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -width:],
            past_key_values=cache,
            logits_to_keep=1,
        )
        logits[:, -1].float().softmax(-1)[:, self.letters].cpu()
        reads.update(zip(names, torch.stack(kept, 1).cpu(), strict=True))
        [discard] = {turn.discard for turn in turns.values()}
        cache.crop(-discard)
        return mask[:, : mask.shape[1] - discard]

    def _forward(self, read: tuple[Tensor, Tensor], **inputs: Any) -> tuple[Tensor, list[Tensor]]:
        kept: list[Tensor] = []
        with ExitStack() as hooks:
            for block in self.blocks:
                hook = block.register_forward_hook(lambda _m, _i, x: kept.append(x[read]))
                hooks.enter_context(hook)
            return self.model(**inputs).logits, kept


class Nnsight(Transformers):
    """The same loop, read through nnsight's traces."""

    def __init__(self, model: Any, letters: list[int]) -> None:
        import nnsight

        super().__init__(model, letters)
        [name] = [name for name, module in model.named_modules() if module is self.blocks]
        self._traced = nnsight.NNsight(model)
        self._stack = self._traced.get(name)

    def _forward(self, read: tuple[Tensor, Tensor], **inputs: Any) -> tuple[Tensor, list[Tensor]]:
        kept: list[Tensor] = []
        with self._traced.trace(inputs.pop("input_ids"), **inputs):
            for block in self._stack:
                kept.append(block.output[read])
            logits = self._traced.output.logits.save()
        return logits, kept


class Lens:
    """`run_with_cache` on the residual stream alone, re-reading the transcript each round."""

    def __init__(self, model: Any, letters: list[int]) -> None:
        from transformer_lens.model_bridge.sources import build_bridge_from_module

        self.bridge = build_bridge_from_module(model, type(model).__name__, hf_config=model.config)
        self.device, self.letters = model.device, letters

    @torch.inference_mode()
    def play(self, games: Games, *, size: int) -> Reads:
        reads: Reads = {}
        layers = self.bridge.cfg.n_layers
        points = [f"blocks.{layer}.hook_resid_post" for layer in range(layers)]
        for batch in _batches(games, size):
            for step in range(len(games[batch[-1]])):
                turns = {game: games[game][step] for game in batch if step < len(games[game])}
                width = max(len(turn.tokens) for turn in turns.values())
                ids = [turn.tokens + [0] * (width - len(turn.tokens)) for turn in turns.values()]
                names, rows, columns = _wanted(turns, [0] * len(turns))
                _, cache = self.bridge.run_with_cache(
                    torch.tensor(ids, device=self.device), names_filter=points, stop_at_layer=layers
                )
                kept = torch.stack([cache[point][rows, columns] for point in points], 1)
                logits = self.bridge.unembed(self.bridge.ln_final(kept[None, :, -1]))
                logits[0].float().softmax(-1)[:, self.letters].cpu()
                reads.update(zip(names, kept.cpu(), strict=True))
        return reads
