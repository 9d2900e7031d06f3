"""Each part's own kernel: what its direct write adds to the effect of a flip, by round and lag.

These parts write the order effect into the answer. It may arise upstream of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from beliefprobe.experiments.circuits.flips import Progress, silently
from beliefprobe.experiments.circuits.screening import labelled
from beliefprobe.experiments.seat import Seat
from beliefprobe.hooks import Query
from beliefprobe.hooks.circuits.direct import HOOKS
from beliefprobe.hooks.circuits.parts import Part, parts_of
from beliefprobe.probes import Kernel
from beliefprobe.probes.directions import within
from beliefprobe.probes.scores import resampled_means
from beliefprobe.stats.bootstrap import columns
from beliefprobe.tasks.episodes import along_flips, flip_places

LEAST_TILT = 0.05  # of a flip's mean effect, below which no head is named
_BYTES = 2**28  # of the states that are read at once


@dataclass(frozen=True)
class Direct:
    """A row for each answer after a flip, as in the table from which `kernel` takes its own."""

    parts: list[Part]
    rows: pd.DataFrame  # game, flipped, round, effect
    effects: np.ndarray  # (row, part)
    seed: int

    @classmethod
    def of(
        cls, player: Seat, games: Any, flips: int, *, seed: int, progress: Progress = silently
    ) -> Self:
        engine, task, texts = player.engine, player.task, player.transcripts
        chosen, changed = flip_places(games, flips, seed=seed)
        real, other = games.take(chosen), task.flipped(games, chosen, changed)
        real.asked[:] = other.asked
        weights = np.einsum(
            "fca,pa->pfc", player.scoring, task.flip_direction(real, other, changed)
        )
        counts, forks = other.asked.sum(1), weights.shape[1]
        room = min(engine.limits.pack_tokens // 4, _BYTES // engine.reading_bytes(HOOKS))
        batch, found = (counts.cumsum() - counts) * forks // max(room, 1), []

        def queries(history: Any, some: np.ndarray) -> list[Query]:
            asked = (x for i in some for x in texts.questions(history, i, presses=False))
            return [fork.query() for question in asked for fork in question.forks]

        with progress("Heads' kernels", len(chosen)) as advance:
            for some in pd.Series(batch).groupby(batch).indices.values():
                own = np.concatenate(weights[some].repeat(counts[some], 0))
                both = engine.direct_effects(queries(real, some), queries(other, some), own)
                found.append(np.column_stack(both).reshape(counts[some].sum(), forks, -1).sum(1))
                advance(len(some))
        effects = np.concatenate(found)
        rows = along_flips(other, changed).assign(effect=effects[:, 0])
        return cls(parts_of(engine.anatomy), rows, effects[:, 1:], seed)

    def kernel(self, values: np.ndarray) -> Kernel:
        """Of a value for each row."""
        game, flipped, round = (self.rows[x].to_numpy() for x in ("game", "flipped", "round"))
        return Kernel.of_means(values, round, round - flipped, game, self.seed)

    def by_lag(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each part's kernel; and the behavioural one, beside the parts' `sum`."""
        tables = [self.kernel(x).by_lag() for x in self.effects.T]
        parts = labelled(self.parts).join(pd.concat(dict(enumerate(tables))).droplevel(1))
        whole = self.kernel(self.rows.effect.to_numpy()).by_lag()
        return parts.reset_index(drop=True), whole.assign(sum=sum(x.value for x in tables))

    def tilts(self) -> pd.DataFrame:
        """For each part: its mean `direct` effect; its `tilt`, which is how much more a straight
        line gives the last round than the first, among answers after the same round; and which
        rounds it `favours`, if its tilt is not small and survives Bonferroni's correction."""
        rounds, games = self.rows["round"].to_numpy(), self.rows.game.to_numpy()
        place = (self.rows.flipped.to_numpy() - 1) / (rounds - 1).clip(min=1)
        place = within(place[:, None].astype(float), rounds)
        terms = [self.effects, place * within(self.effects, rounds), place**2]
        direct, cross, spread = (resampled_means(x, games, self.seed) for x in terms)
        tilt, mean = cross / spread.clip(min=1e-12), self.rows.effect.mean()
        # A few games weigh heavily, so the bootstrap's spread is too small this far out in the tail.
        # The games' own squares bound it as the null would have it.
        scores = pd.DataFrame(terms[1]).groupby(games).sum().to_numpy()
        clear = abs(scores.sum(0)) > ndtri(1 - 0.025 / len(self.parts)) * np.linalg.norm(
            scores, axis=0
        )
        named = clear & (abs(tilt[0]) > LEAST_TILT * abs(mean))
        favours = np.where(tilt[0] * mean > 0, "late", "early")
        return labelled(self.parts).assign(
            **columns(["direct", "direct_low", "direct_high"], direct),
            **columns(["tilt", "tilt_low", "tilt_high"], tilt),
            favours=pd.Series(favours, dtype=object).where(named, None),
        )


def to_remove(tilts: pd.DataFrame, favours: str) -> Iterator[int]:
    """The heads that favour those rounds most, as long as they write under half of the effect
    together. With all of them gone, a model might have no β left to measure."""
    heads = tilts[tilts["head"].notna() & (tilts.favours == favours)]
    heads = heads.sort_values("tilt", key=np.abs, ascending=False)
    shares = (heads.direct / tilts.direct.sum()).cumsum().cummax()
    return (i for rank, (i, share) in enumerate(shares.items()) if share < 0.5 or not rank)
