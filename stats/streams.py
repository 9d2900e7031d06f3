"""Random streams by name. Changing a key changes published numbers.

Streams with equal keys give the same draws, such as "shortfall" and the "deal" of game 2.
Trailing zeros make no difference. A new stream needs a key that no other can take.
"""

import numpy as np

# What follows the seed. A word stands for a number that the caller gives.
_KEYS: dict[str, tuple[int | str, ...]] = {
    "deal": ("game",),
    "flips": ("game", 1),
    "moves": (4, "game", 1),
    "sequence": (5, "game", 1),
    "memories": (7, 0, 1),
    "tied labels": (8, 0, 1),
    "colours": (9, "game", 1),
    "random circuits": (10, "size", 1),
    "interchange pairs": (3,),
    "refits": (1,),
    "shortfall": (2,),
    "predictive checks": (2,),
    "switching starts": (0,),
    "switching folds": (1,),
    "switching checks": (2,),
    "other games": (1,),
    "jackknife groups": (2,),
    "random subspace": ("pair", "layer"),
    "steering": (5,),
    "erasure": (6,),
    "fillers": (0, "item", "rotation"),
    "replies": (1, "item"),
    "thinning": (2, "item"),
    "probed numbers": (3, "item"),
    "orders": ("list",),
    "convergence": ("list", 1),
}


def stream(seed: int, name: str, *numbers: int) -> np.random.Generator:
    """A game, item or list draws from its own, so that resuming leaves its draws alone."""
    wanted = [part for part in _KEYS[name] if isinstance(part, str)]
    given = dict(zip(wanted, numbers, strict=True))
    key = [given[part] if isinstance(part, str) else part for part in _KEYS[name]]
    return np.random.default_rng([seed, *key])
