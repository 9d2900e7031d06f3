"""How much of a flip's effect does a set of parts carry on its own?

The model reads the real game, but every part outside the set gives, at every token, the output
that it has after the flip. So the real outcome can reach the answer only by paths that stay within
the set. Patching the set in would be an easier test, as that brings along all that lies upstream.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.experiments.circuits.flips import Batch, Flips
from beliefprobe.stats import stream
from beliefprobe.stats.bootstrap import estimate, named_columns, shared_resamples

_BETWEEN = 3  # sizes that are tried in a gap at once


@dataclass(frozen=True)
class Faithfulness:
    """Of the first so many parts of a `ranking`, which lists their indices."""

    flips: Flips
    ranking: np.ndarray
    seed: int

    def curve(self, enough: float) -> pd.DataFrame:
        """size, heads, mlps, and the share `carried`; at doubling sizes also by `random` sets. More
        sizes are tried until one carries `enough`, and one part fewer does not."""
        total = len(self.ranking)
        sizes = [*(2**i for i in range((total - 1).bit_length())), total]
        table = self._table(sizes, random=True)
        while True:
            high = table["size"][(table.carried >= enough) | (table["size"] == total)].min()
            low = max(table["size"][table["size"] < high], default=0)
            if high - low == 1:
                return table.sort_values("size", ignore_index=True)
            between = np.unique(np.linspace(low, high, _BETWEEN + 2).round().astype(int))[1:-1]
            table = pd.concat([table, self._table(between.tolist(), random=False)])

    def score(self, size: int) -> dict[str, Any]:
        """One size's shares, the `lead` over the random sets, and how well the effects that the set
        carries agree with the model's, pair by pair."""
        effects = self._effects([size], random=True)
        own, random = self._shares(effects).T
        samples = {"carried": own, "random": random, "lead": own - random}
        found: dict[str, Any] = {name: estimate(x[0], x[1:]) for name, x in samples.items()}
        return found | {"correlation": correlation(*effects.T[:2])}

    @property
    def _is_head(self) -> np.ndarray:
        """Along the ranking."""
        return np.array([self.flips.parts[i].head is not None for i in self.ranking])

    def _table(self, sizes: Sequence[int], *, random: bool) -> pd.DataFrame:
        shares = self._shares(self._effects(sizes, random=random))
        heads = self._is_head.cumsum()
        table = pd.DataFrame({"size": sizes, "heads": heads[np.array(sizes) - 1]})
        table["mlps"] = table["size"] - table.heads
        for name, own in zip(("carried", "random"), np.hsplit(shares, 1 + random), strict=False):
            table = table.assign(**named_columns(name, own))
        return table

    def _effects(self, sizes: Sequence[int], *, random: bool) -> np.ndarray:
        """(pair, 1 + set): the flip's effect, and the effect that each set carries."""
        outside = [self._outside(self.ranking[:size][None]) for size in sizes]
        outside += [self._outside(self._random(size)) for size in sizes] if random else []

        def measure(batch: Batch) -> np.ndarray:
            whole, own = batch.whole, (mask[batch.pairs] for mask in outside)
            return np.stack(
                [whole, *(whole - batch.patched(x) if x.any() else whole for x in own)], 1
            )

        return self.flips.each("Faithfulness", measure)

    def _shares(self, effects: np.ndarray) -> np.ndarray:
        """(1 + sample, set)."""
        sums = shared_resamples(len(effects), self.seed) @ effects
        return sums[:, 1:] / sums[:, :1]

    def _outside(self, sets: np.ndarray) -> np.ndarray:
        """(pair or 1, size) -> (pair, part). The tokens are always the real game's."""
        mask = np.tile(np.isin(range(len(self.flips.parts)), self.ranking), (len(self.flips), 1))
        np.put_along_axis(mask, sets, False, axis=1)
        return mask

    def _random(self, size: int) -> np.ndarray:
        """(pair, size): the same MLPs, and as many random heads. A set without the first MLP often
        carries nothing at all, and would be too easy to beat. Each pair has its own draw."""
        sets = np.tile(self.ranking, (len(self.flips), 1))
        rng = stream(self.seed, "random circuits", size)
        sets[:, self._is_head] = rng.permuted(sets[:, self._is_head], axis=1)
        return sets[:, :size]


def correlation(one: Any, other: Any) -> float | None:
    """None where either does not vary."""
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else None
