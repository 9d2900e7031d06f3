"""Interchange patching: give a game the activations of its counterfactual, and read its answer.

If a layer's state at some tokens carries the memory, the answer's logits move by κ_f (h′ − h).
The slope of the observed change on that one is the share that passes through the patch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from beliefprobe.experiments.interventions import nudge
from beliefprobe.experiments.places import Places
from beliefprobe.experiments.play import Player
from beliefprobe.hooks import Query, Reader, Reading, Replace
from beliefprobe.probes.directions import PERMUTATIONS, Subspace
from beliefprobe.stats import stream
from beliefprobe.tasks import Agent, Game
from beliefprobe.tasks.buttons.cognition import Seen, memory
from beliefprobe.tasks.buttons.counterfactuals import NoPairsError, Pairs
from beliefprobe.tasks.buttons.history import RED

Subspaces = Mapping[tuple[str, int], Subspace]  # by site and layer
PATCHES = ("whole", "subspace", "random", "shuffled")  # A sweep makes these at every place.
PERMUTED = tuple(f"permuted {number}" for number in range(1, PERMUTATIONS + 1))
COMPLEMENT = "complement"
_NOISE_EVERY = 10  # pairs

_Row = tuple[int, str | None, int | None, str, np.ndarray]  # pair, site, layer, patch, change


class Cell(NamedTuple):
    site: str
    layer: int
    patch: str


@dataclass
class _Pair:
    """A game and its counterfactual; and once they are read, what each holds at the sites."""

    index: int
    real: Places
    other: Places
    at: dict[str, np.ndarray]  # by site
    # By "real" or "other", and position: (layer, d_model)
    states: dict[tuple[str, int], torch.Tensor] = field(default_factory=dict)
    clean: Reading = field(init=False)
    source: Reading = field(init=False)

    @classmethod
    def of(cls, index: int, real: Places, other: Places, round: int, sites: set[str]) -> Self:
        """At the sites that hold the state after that round. At lag 0 no decision follows it."""
        outcome = real.outcome[[round - 1]]
        at = {"outcome": outcome, "decision": real.decision[round : round + 1]}
        at |= {"answer": real.answer, "span": np.arange(outcome[0], len(real.tokens))}
        return cls(index, real, other, {site: at[site] for site in sites if len(at[site])})

    def change(self, reading: Reading) -> np.ndarray:
        return (reading.logprobs.double() - self.clean.logprobs).numpy()

    def patched(self, cell: Cell, subspaces: Subspaces, seed: int) -> Query:
        def taking(game: str, subspace: np.ndarray | None = None) -> Replace:
            at = self.at[cell.site]
            values = torch.stack([self.states[game, x][cell.layer] for x in at.tolist()])
            return Replace(layer=cell.layer, at=at, values=values, subspace=subspace)

        if cell.patch == "whole":
            edits = [taking("other")]
        elif cell.patch == COMPLEMENT:
            edits = [taking("other"), taking("real", subspaces[cell[:2]].directions)]
        else:
            edits = [taking("other", self._directions(cell, subspaces[cell[:2]], seed))]
        return self.real.query(lambda _: edits)

    def _directions(self, cell: Cell, belief: Subspace, seed: int) -> np.ndarray:
        """Each pair has its own `random` and `shuffled` one, so that an interval over games covers
        that luck."""
        if cell.patch == "random":
            return belief.random(stream(seed, "random subspace", self.index, cell.layer))
        if cell.patch == "shuffled":
            return belief.permuted[self.index % PERMUTATIONS]
        if cell.patch in PERMUTED:
            return belief.permuted[PERMUTED.index(cell.patch)]
        return belief.directions


def sweep(
    player: Player,
    pairs: Pairs,
    agent: Agent,
    subspaces: Subspaces,
    *,
    sites: Sequence[str],
    layers: Sequence[int],
    patches: Sequence[str] = PATCHES,
    seed: int,
) -> Iterator[pd.DataFrame]:
    """`patch_cells` for all of these, but a whole span: that is the counterfactual itself."""
    grid = (Cell(*x) for x in product(sites, layers, patches))
    cells = [x for x in grid if (x.site, x.patch) != ("span", "whole")]
    return patch_cells(player, pairs, agent, subspaces, cells, seed=seed)


def patch_cells(
    player: Player,
    pairs: Pairs,
    agent: Agent,
    subspaces: Subspaces,
    cells: Sequence[Cell],
    *,
    seed: int,
) -> Iterator[pd.DataFrame]:
    """Yield game, round, lag, site, layer, patch, observed and predicted, some pairs at a time.

    Two more patches have no layer: `noise`, which shows the dtype's, and `text`, the
    counterfactual itself.
    """
    texts, expected = _aligned(player, pairs), predictions(pairs, player.game, agent)
    reader = player.engine.reader(longest=player.longest, patching=True, frozen=True)
    sites = {cell.site for cell in cells}
    games = ["other", "real"] if any(x.patch == COMPLEMENT for x in cells) else ["other"]
    for indices in player.patching_batches(len(texts)):
        batch = [_Pair.of(i, *texts[i], pairs.rounds[i], sites) for i in indices]
        _read_pairs(reader, batch, games)
        rows: list[_Row] = [(x.index, None, None, "text", x.change(x.source)) for x in batch]
        noisy = [x for x in batch if x.index % _NOISE_EVERY == 0]
        shaken = nudge(player.engine.network.dtype)
        rows += _read_rows(
            reader, [(x, (None, None, "noise"), x.real.query(shaken)) for x in noisy]
        )
        for layer in sorted({cell.layer for cell in cells}):
            asked = [
                (x, cell, x.patched(cell, subspaces, seed))
                for x, cell in product(batch, [cell for cell in cells if cell.layer == layer])
                if cell.site in x.at
            ]
            rows += _read_rows(reader, asked)
        yield _scored(rows, pairs, *expected)


def _aligned(player: Player, pairs: Pairs) -> list[tuple[Places, Places]]:
    texts = []
    for i, round in enumerate(pairs.rounds.tolist()):
        real, other = (player.transcripts.ending(x, i) for x in (pairs.real, pairs.other))
        start = real.outcome[round - 1]
        if (
            len(real.tokens) != len(other.tokens)
            or (real.tokens != other.tokens)[start + 1 :].any()
        ):
            raise NoPairsError(
                f"Game {pairs.real.games[i]} and its counterfactual are not aligned after round "
                f"{round}: they take {len(real.tokens)} and {len(other.tokens)} tokens. Use a "
                "prompt whose colours have equally many tokens."
            )
        texts.append((real, other))
    return texts


def _read_pairs(reader: Reader, batch: list[_Pair], games: Sequence[str]) -> None:
    """Both games' answers, and the states of `games` at the places to patch."""
    wanted = [
        (pair, game, at)
        for pair, game in product(batch, games)
        for at in {x for positions in pair.at.values() for x in positions.tolist()}
    ]
    texts = ((getattr(pair, game), at + 1) for pair, game, at in wanted)
    inside = [Query(text.tokens[:end], spans=text.spans[:end]) for text, end in texts]
    readings = iter(
        reader.read([text.query() for x in batch for text in (x.real, x.other)] + inside)
    )
    for pair in batch:
        pair.clean, pair.source = next(readings), next(readings)
    for (pair, game, at), reading in zip(wanted, readings, strict=True):
        pair.states[game, at] = reading.resid


def _read_rows(reader: Reader, asked: Sequence[tuple[_Pair, tuple, Query]]) -> list[_Row]:
    readings = reader.read([query for *_, query in asked])
    return [
        (pair.index, site, layer, patch, pair.change(reading))
        for (pair, (site, layer, patch), _), reading in zip(asked, readings, strict=True)
    ]


def predictions(pairs: Pairs, game: Game, agent: Agent) -> tuple[np.ndarray, np.ndarray]:
    """The direction in which each answer's logits should move, (pair, button), and how far.

    The direction is a unit vector that points toward RED in the changed round. Where the memory
    has forgotten that round, it is the direction in which a perfect memory would move.
    """

    def moved(beta: float) -> np.ndarray:
        real, other = (memory(Seen.of(x, game).dh, beta=beta)[x.last] for x in pairs[:2])
        return other - real

    change = agent.kappa_f * moved(agent.beta)
    sign = np.where(pairs.other.outcomes[np.arange(len(change)), pairs.rounds - 1] == RED, 1, -1)
    size = np.linalg.norm(change, axis=1)
    toward = np.where(size[:, None] > 1e-9, change, np.copysign(1, agent.kappa_f) * moved(0))
    return toward * (sign / np.linalg.norm(toward, axis=1))[:, None], sign * size


def _scored(
    rows: list[_Row], pairs: Pairs, along: np.ndarray, predicted: np.ndarray
) -> pd.DataFrame:
    pair, site, layer, patch, change = map(list, zip(*rows, strict=True))
    games = {"game": pairs.real.games[pair], "round": pairs.rounds[pair], "lag": pairs.lags[pair]}
    cells = {"site": site, "layer": pd.array(layer, "Int64"), "patch": patch}
    changes = {"observed": np.vecdot(change, along[pair]), "predicted": predicted[pair]}
    return pd.DataFrame(games | cells | changes)
