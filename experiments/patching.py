"""Interchange patching: give a game the activations of its counterfactual, and read its answer.

If a layer's state at some tokens carries the belief, the answer's logits move as the belief says.
The slope of the observed change on that one is the share that passes through the patch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
import torch

from beliefprobe.experiments.interventions import nudge
from beliefprobe.experiments.places import Places
from beliefprobe.experiments.seat import Seat
from beliefprobe.hooks import Query, Reader, Reading, Replace
from beliefprobe.hooks.scoring import shared_length
from beliefprobe.probes.directions import PERMUTATIONS, Subspace
from beliefprobe.stats import stream
from beliefprobe.tasks.episodes import NoPairsError, Pairs
from beliefprobe.tasks.protocol import Task

Subspaces = Mapping[tuple[str, int], Subspace]  # by site and layer
PATCHES = ("whole", "subspace", "random", "shuffled")  # A sweep makes these at every place.
PERMUTED = tuple(f"permuted {number}" for number in range(1, PERMUTATIONS + 1))
COMPLEMENT = "complement"
LATER = "later rounds"  # They are patched whole, in every layer at once.
HEAD = "head "  # and its number: a patch of z
_NOISE_EVERY = 10  # pairs


class Cell(NamedTuple):
    site: str
    layer: int
    patch: str


class Change(NamedTuple):
    pair: int
    site: str | None
    layer: int | None
    patch: str
    logits: np.ndarray


def positions(text: Places, round: int, task: Task) -> dict[str, np.ndarray]:
    """By site, the tokens that hold the state after that round. At lag 0 no decision follows it.

    The later rounds leave out the very next one, to which the changed token may simply be copied.
    """
    outcome, read = text.outcome[[round - 1]], np.array([len(text.tokens) - 1])
    if task.least_lag:  # The answer is then read one round after the last token that is patched.
        read += text.outcome[-2] - text.outcome[-1]
    later = np.flatnonzero(text.spans > round + 1)
    return {
        "outcome": outcome,
        "decision": text.decision[round : round + 1],
        task.answer_site: read,
        "span": np.arange(outcome[0], read[0] + 1),
        LATER: later[later <= min(text.outcome[-1], read[0])],
    }


@dataclass
class _Pair:
    """A game and its counterfactual, by fork; and once they are read, what each holds."""

    index: int
    real: Sequence[Places]
    other: Sequence[Places]
    at: list[dict[str, np.ndarray]]  # by fork and site
    hook: str
    # By "real" or "other", fork and position: (layer, ...)
    states: dict[tuple[str, int, int], torch.Tensor] = field(default_factory=dict)
    clean: list[Reading] = field(default_factory=list)
    source: list[Reading] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._shared = shared_length([x.tokens.tolist() for x in self.real])

    def key(self, game: str, fork: int, position: int) -> tuple[str, int, int]:
        return game, fork if position >= self._shared else 0, position

    def patched(self, cell: Cell, subspaces: Subspaces, seed: int) -> list[Query]:
        takes: list[tuple[str, np.ndarray | None]] = [("other", None)]
        if cell.patch.startswith(HEAD):
            return self.taking(cell.site, [cell.layer], takes, int(cell.patch.removeprefix(HEAD)))
        if cell.patch == COMPLEMENT:
            takes.append(("real", subspaces[cell[:2]].directions))
        elif cell.patch != "whole":
            takes = [("other", self._directions(cell, subspaces[cell[:2]], seed))]
        return self.taking(cell.site, [cell.layer], takes)

    def taking(
        self,
        site: str,
        layers: Sequence[int],
        takes: list[tuple[str, np.ndarray | None]],
        head: int | None = None,
    ) -> list[Query]:
        """Each fork, with the states of some games in some subspaces. The tokens that the forks
        share get an edit of their own, and so are computed once."""

        def edits(text: Places) -> Iterator[Replace]:
            every = self.at[text.fork][site]
            parts = [x for x in np.split(every, [every.searchsorted(self._shared)]) if len(x)]
            for at, layer, (game, subspace) in product(parts, layers, takes):
                values = [self.states[self.key(game, text.fork, x)][layer] for x in at.tolist()]
                own = torch.stack(values) if head is None else torch.stack(values)[:, head]
                place: dict[str, Any] = {"layer": layer, "at": at, "hook": self.hook, "heads": head}
                yield Replace(**place, values=own, subspace=subspace)

        return [text.query(lambda x: list(edits(x)), relative=True) for text in self.real]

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


def grid(
    sites: Sequence[str], layers: Sequence[int], patches: Sequence[str] = PATCHES
) -> list[Cell]:
    """All of these but a whole span: that is the counterfactual itself."""
    cells = (Cell(*x) for x in product(sites, layers, patches))
    return [x for x in cells if (x.site, x.patch) != ("span", "whole")]


def part_grid(sites: Sequence[str], layers: Sequence[int], heads: int) -> list[Cell]:
    """Inside a block: each of so many heads, or with none the whole output of a sublayer."""
    patches = [f"{HEAD}{head}" for head in range(heads)] or ["whole"]
    return [Cell(*x) for x in product(sites, layers, patches)]


def patch_cells(
    player: Seat,
    pairs: Pairs,
    subspaces: Subspaces,
    cells: Sequence[Cell],
    *,
    hook: str = "resid_post",
    later: bool = False,
    seed: int,
) -> Iterator[list[Change]]:
    """Yield the changes of the answers, some pairs at a time.

    Further patches have no layer: `noise`, which shows the dtype's; `text`, the counterfactual
    itself; and on request, that of the `later` rounds.
    """
    sites = {cell.site for cell in cells} | ({LATER} if later else set())
    games = ["other", "real"] if any(x.patch == COMPLEMENT for x in cells) else ["other"]
    every = [_pair(player, pairs, i, sites, hook) for i in range(len(pairs.rounds))]
    reader = player.engine.reader(longest=player.longest, patching=True, frozen=True)
    # A reader that skips blocks cannot look inside them.
    inner = (
        reader
        if hook == "resid_post"
        else player.engine.reader(longest=player.longest, hooks=[hook])
    )
    shaken, layers = nudge(player.engine.network.dtype), range(len(player.engine.network.blocks))

    def change(pair: _Pair, cell: tuple[Any, ...], readings: Sequence[Reading]) -> Change:
        site, layer, patch = cell
        moved = player.logits(readings) - player.logits(pair.clean)
        return Change(pair.index, site, layer, patch, moved)

    def changes(asked: Sequence[tuple[_Pair, tuple[Any, ...], list[Query]]]) -> list[Change]:
        readings = iter(reader.read([query for *_, forks in asked for query in forks]))
        return [change(pair, cell, [next(readings) for _ in forks]) for pair, cell, forks in asked]

    for indices in player.patching_batches(len(every)):
        batch, every = every[: len(indices)], every[len(indices) :]
        _read_pairs(reader, inner, batch, games)
        rows = [change(x, (None, None, "text"), x.source) for x in batch]
        noisy = [x for x in batch if x.index % _NOISE_EVERY == 0]
        rows += changes(
            [
                (x, (None, None, "noise"), [y.query(shaken, relative=True) for y in x.real])
                for x in noisy
            ]
        )
        reaching = [x for x in batch if LATER in x.at[0]]
        rows += changes(
            [(x, (None, None, LATER), x.taking(LATER, layers, [("other", None)])) for x in reaching]
        )
        for _, together in groupby(sorted(cells, key=_turn), _turn):
            own = product(batch, together)
            rows += changes(
                [(x, y, x.patched(y, subspaces, seed)) for x, y in own if y.site in x.at[0]]
            )
        yield rows


def _turn(cell: Cell) -> tuple[int, str]:
    """A layer's patches are in the tree together, but its heads take turns."""
    return cell.layer, cell.patch if cell.patch.startswith(HEAD) else ""


def aligned_forks(
    player: Seat, pairs: Pairs, index: int
) -> tuple[Sequence[Places], Sequence[Places]]:
    """The texts of a pair's question: in the real game, and in its counterfactual."""
    real, other = (player.transcripts.last_question(x, index).forks for x in pairs[:2])
    round, (one, two) = int(pairs.rounds[index]), (x[0].tokens for x in (real, other))
    if len(one) != len(two) or (one != two)[real[0].outcome[round - 1] + 1 :].any():
        raise NoPairsError(
            f"Game {pairs.real.games[index]} and its counterfactual are not aligned after round "
            f"{round}: they take {len(one)} and {len(two)} tokens. Use colours, or symbols, that "
            "have equally many tokens."
        )
    return real, other


def _pair(player: Seat, pairs: Pairs, index: int, sites: set[str], hook: str) -> _Pair:
    real, other = aligned_forks(player, pairs, index)
    found = (positions(text, int(pairs.rounds[index]), player.task) for text in real)
    return _Pair(index, real, other, [{k: x[k] for k in sites if len(x[k])} for x in found], hook)


def _read_pairs(reader: Reader, inner: Reader, batch: list[_Pair], games: Sequence[str]) -> None:
    """Both games' answers, and the states of `games` at the places to patch."""
    wanted = [
        (pair, key)
        for pair, game in product(batch, games)
        for key in {
            pair.key(game, fork, x)
            for fork, by_site in enumerate(pair.at)
            for at in by_site.values()
            for x in at.tolist()
        }
    ]
    texts = ((getattr(pair, game)[fork], at + 1) for pair, (game, fork, at) in wanted)
    inside = [Query(text.tokens[:end], spans=text.spans[:end]) for text, end in texts]
    whole = [text.query(relative=True) for pair in batch for text in (*pair.real, *pair.other)]
    both = (
        reader.read(whole + inside) if inner is reader else reader.read(whole) + inner.read(inside)
    )
    readings = iter(both)
    for pair in batch:
        pair.clean, pair.source = ([next(readings) for _ in pair.real] for _ in range(2))
    for (pair, key), reading in zip(wanted, readings, strict=True):
        pair.states[key] = reading.points[pair.hook]
