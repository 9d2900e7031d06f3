"""Each part's own kernel: what its direct write adds to the effect of a flip, by round and lag.

These parts write the order effect into the answer. It may arise upstream of them.
"""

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
from beliefprobe.stats.bootstrap import named_columns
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
        weights = player.token_weights(task.flip_direction(real, other, changed))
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
        """For each part: its mean `direct` effect; how much more of it the `early` third of the
        rounds gets than the middle third, and the `late` third; and whether it `favours_` them.

        A slope over all rounds would miss a head that favours both ends.
        """
        direct = resampled_means(self.effects, self.rows.game.to_numpy(), self.seed)
        table = labelled(self.parts).assign(**named_columns("direct", direct))
        before, length = self.rows.flipped.to_numpy() - 1, self.rows["round"].to_numpy() - 1
        early, late = 3 * before < length, 3 * before > 2 * length
        return table.assign(**self._lead("early", early, ~late), **self._lead("late", late, ~early))

    def _lead(self, name: str, third: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Of that third over the rest of those rows, among answers after the same round. It counts
        if it strengthens the model's own effect, is not small, and survives Bonferroni's rule."""
        rounds, games = (self.rows[x].to_numpy()[rows] for x in ("round", "game"))
        marks, mean = within(third[rows, None], rounds), self.rows.effect.mean()
        products = marks * within(self.effects[rows], rounds)
        cross, spread = (resampled_means(x, games, self.seed) for x in (products, marks**2))
        lead = cross / spread.clip(min=1e-12)
        # A few games weigh heavily, so this far out in the tail a bootstrap's spread is too small.
        scores = pd.DataFrame(products).groupby(games).sum().to_numpy()
        bound = ndtri(1 - 0.025 / len(self.parts)) * np.linalg.norm(scores, axis=0)
        shown = (np.sign(mean) * scores.sum(0) > bound) & (abs(lead[0]) > LEAST_TILT * abs(mean))
        return named_columns(name, lead) | {f"favours_{name}": shown}


def to_remove(tilts: pd.DataFrame) -> dict[str, list[int]]:
    """The heads that favour `late` rounds most, and `early` ones; and as a `control` for the first,
    as many of the other heads that write most.

    Heads are taken while they write under half of the effect together, and at least one. With all
    of them gone, a model might have no β left to measure.
    """
    heads, found = tilts[tilts["head"].notna()], {}
    for rounds in ("late", "early"):
        own = heads[heads[f"favours_{rounds}"]].sort_values(rounds, key=np.abs, ascending=False)
        shares = (own.direct / tilts.direct.sum()).cumsum().cummax()
        found[rounds] = own.index[: max(1, (shares < 0.5).sum())].tolist()
    others = heads[~heads.favours_late & ~heads.favours_early].direct.abs()
    found["control"] = others.nlargest(len(found["late"])).index.tolist()
    return {name: own for name, own in found.items() if own}
