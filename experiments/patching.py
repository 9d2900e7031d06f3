"""Interchange patching: give a game the activations of its counterfactual, and read its answer.

If a layer's state at some tokens carries the memory, the answer's logits move by κ_f (h′ − h).
The slope of the observed change on that one is the share that passes through the patch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from beliefprobe.experiments.interventions import nudge
from beliefprobe.experiments.places import Places
from beliefprobe.experiments.play import Player
from beliefprobe.fitting.resampling import Estimate, flatten
from beliefprobe.hooks import Query, Reader, Reading, Replace
from beliefprobe.probes.directions import Subspace
from beliefprobe.probes.scores import columns, resamples
from beliefprobe.tasks import Agent, Game
from beliefprobe.tasks.cognition import Seen, memory
from beliefprobe.tasks.counterfactuals import NoPairsError, Pairs
from beliefprobe.tasks.history import RED

Subspaces = Mapping[tuple[str, int], Subspace]  # by site and layer
PATCHES = ("whole", "subspace", "random", "shuffled")
_MIN_PAIRS, _CLEAR_LEAD = 20, 0.05
_NOISE_EVERY, _MIN_FOR_INTERVAL = 10, 5  # pairs


_Row = tuple[int, str | None, int | None, str, np.ndarray]  # pair, site, layer, patch, change


@dataclass
class _Pair:
    """A game and its counterfactual; and once they are read, what that holds at the sites."""

    index: int
    real: Places
    other: Places
    at: dict[str, np.ndarray]  # by site
    states: dict[int, torch.Tensor] = field(default_factory=dict)  # by position: (layer, d_model)
    clean: Reading = field(init=False)
    source: Reading = field(init=False)

    @classmethod
    def of(cls, index: int, real: Places, other: Places, round: int, sites: Sequence[str]) -> Self:
        """At the sites that hold the state after that round."""
        outcome = real.outcome[[round - 1]]
        at = {"outcome": outcome, "decision": real.decision[[round]], "answer": real.answer}
        at["span"] = np.arange(outcome[0], len(real.tokens))
        return cls(index, real, other, {site: at[site] for site in sites})

    def change(self, reading: Reading) -> np.ndarray:
        return (reading.logprobs.double() - self.clean.logprobs).numpy()

    def patched(self, site: str, layer: int, subspace: Any = None) -> Query:
        values = torch.stack([self.states[position][layer] for position in self.at[site].tolist()])
        edit = Replace(layer=layer, at=self.at[site], values=values, subspace=subspace)
        return self.real.query(lambda _: [edit])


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
    """Yield game, round, site, layer, patch, observed and predicted, for some pairs at a time.

    Two more patches have no layer: `noise`, which shows the dtype's, and `text`, the
    counterfactual itself.
    """
    texts, expected = _aligned(player, pairs), predictions(pairs, player.game, agent)
    reader = player.engine.reader(longest=player.longest, patching=True, frozen=True)
    # A whole span is the counterfactual itself, at any layer.
    cells = [cell for cell in product(sites, patches) if cell != ("span", "whole")]
    for indices in player.patching_batches(len(texts)):
        batch = _read_pairs(
            reader, [_Pair.of(i, *texts[i], pairs.rounds[i], sites) for i in indices]
        )
        rows: list[_Row] = [(x.index, None, None, "text", x.change(x.source)) for x in batch]
        noisy = [x for x in batch if x.index % _NOISE_EVERY == 0]
        shaken = nudge(player.engine.sample.resid.dtype)
        rows += _read_rows(reader, [(x, None, None, "noise", x.real.query(shaken)) for x in noisy])
        for layer in layers:
            asked = []
            for x, (site, patch) in product(batch, cells):
                belief = None if patch == "whole" else subspaces[site, layer]
                directions = _directions(patch, belief, [seed, x.index, layer])
                asked.append((x, site, layer, patch, x.patched(site, layer, directions)))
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


def _read_pairs(reader: Reader, batch: list[_Pair]) -> list[_Pair]:
    """Both games' answers, and the counterfactual's states at the places to patch."""
    wanted = [(x, at) for x in batch for at in set(np.concatenate(list(x.at.values())).tolist())]
    inside = [Query(x.other.tokens[: at + 1], spans=x.other.spans[: at + 1]) for x, at in wanted]
    readings = iter(
        reader.read([text.query() for x in batch for text in (x.real, x.other)] + inside)
    )
    for pair in batch:
        pair.clean, pair.source = next(readings), next(readings)
    for (pair, position), reading in zip(wanted, readings, strict=True):
        pair.states[position] = reading.resid
    return batch


def _read_rows(reader: Reader, asked: Sequence[tuple[_Pair, Any, Any, str, Query]]) -> list[_Row]:
    readings = reader.read([query for *_, query in asked])
    return [
        (pair.index, site, layer, patch, pair.change(reading))
        for (pair, site, layer, patch, _), reading in zip(asked, readings, strict=True)
    ]


def _directions(patch: str, belief: Subspace | None, seed: list[int]) -> np.ndarray | None:
    """Each pair draws its own random ones, so that an interval over games covers that luck."""
    if belief is None or patch == "subspace":
        return belief and belief.directions
    return (belief.random if patch == "random" else belief.shuffled)(np.random.default_rng(seed))


def predictions(pairs: Pairs, game: Game, agent: Agent) -> tuple[np.ndarray, np.ndarray]:
    """The direction in which each answer's logits should move, (pair, button), and how far.

    The direction is a unit vector that points toward RED in the changed round.
    """
    real, other = (memory(Seen.of(x, game).dh, beta=agent.beta)[x.last] for x in pairs[:2])
    change = agent.kappa_f * (other - real)
    sign = np.where(pairs.other.outcomes[np.arange(len(real)), pairs.rounds - 1] == RED, 1, -1)
    size = sign * np.linalg.norm(change, axis=1).clip(min=1e-12)
    return change / size[:, None], size


def _scored(
    rows: list[_Row], pairs: Pairs, along: np.ndarray, predicted: np.ndarray
) -> pd.DataFrame:
    pair, site, layer, patch, change = map(list, zip(*rows, strict=True))
    table = {"game": pairs.real.games[pair], "round": pairs.rounds[pair], "site": site}
    table |= {"layer": pd.array(layer, "Int64"), "patch": patch}
    return pd.DataFrame(
        table | {"observed": np.vecdot(change, along[pair]), "predicted": predicted[pair]}
    )


def slopes(table: pd.DataFrame, by: list[str], *, seed: int) -> pd.DataFrame:
    """For each group of rows: pairs, and the slope of observed on predicted with its interval."""

    def one(rows: pd.DataFrame) -> pd.Series:
        counts, predicted = resamples(len(rows), seed), rows.predicted.to_numpy()
        with np.errstate(invalid="ignore", divide="ignore"):
            samples = counts @ (rows.observed * predicted).to_numpy() / (counts @ predicted**2)
        return pd.Series(
            {"pairs": len(rows)} | columns(["slope", "low", "high"], samples), dtype=float
        )

    found = table.groupby(by).apply(one, include_groups=False).reset_index()
    found.loc[found.pairs < _MIN_FOR_INTERVAL, ["low", "high"]] = np.nan
    return found.astype({"pairs": int})


def mediation(table: pd.DataFrame, *, last_layer: int, seed: int) -> dict[str, Any] | None:
    """The belief subspace's lead over random ones, at its best before the last layer.

    Half the games choose the place, and the other half measure it. The answer token comes first if
    it leads clearly, as only there must the evidence have been gathered. `specific` is
    the lead over shuffled subspaces. None if there are too few games.
    """
    rows = table[table.patch.isin(PATCHES[1:]) & (table.layer < last_layer)]
    games, place = np.sort(rows.game.unique()), ["site", "layer"]
    if len(games) < _MIN_PAIRS:
        return None
    wide = rows.pivot_table("observed", [*place, "game", "predicted"], "patch").reset_index()
    differences = {"lead": wide.subspace - wide.random, "specific": wide.subspace - wide.shuffled}
    rows = pd.concat([rows, *(wide.assign(patch=k, observed=x) for k, x in differences.items())])
    choosing = rows.game.isin(games[::2])
    leads = slopes(rows[choosing & (rows.patch == "lead")], place, seed=seed)
    gathered = leads[(leads.site == "answer") & (leads.low > _CLEAR_LEAD)]
    site, layer = (gathered if len(gathered) else leads).set_index(place).slope.idxmax()
    held = rows[~choosing & (rows.site == site) & (rows.layer == layer)]
    found = slopes(held, ["patch"], seed=seed).set_index("patch")[["slope", "low", "high"]]
    estimates = {name: Estimate(*values.tolist()) for name, values in found.iterrows()}
    counts = {"places": len(leads), "pairs": len(games[1::2])}
    return {"site": site, "layer": int(layer), **counts, **flatten(estimates)}
