import numpy as np
import pytest
from numpy.testing import assert_array_equal

from beliefprobe.stats import stream, streams

# The numbers given, and what follows the seed in every published result.
PUBLISHED = {
    "deal": ([8], [8]),
    "flips": ([8], [8, 1]),
    "moves": ([8], [4, 8, 1]),
    "sequence": ([8], [5, 8, 1]),
    "memories": ([], [7, 0, 1]),
    "tied labels": ([], [8, 0, 1]),
    "colours": ([8], [9, 8, 1]),
    "random circuits": ([8], [10, 8, 1]),
    "interchange pairs": ([], [3]),
    "refits": ([], [1]),
    "shortfall": ([], [2]),
    "predictive checks": ([], [2]),
    "switching starts": ([], [0]),
    "switching folds": ([], [1]),
    "switching checks": ([], [2]),
    "other games": ([], [1]),
    "jackknife groups": ([], [2]),
    "random subspace": ([8, 9], [8, 9]),
    "steering": ([], [5]),
    "erasure": ([], [6]),
    "fillers": ([8, 9], [0, 8, 9]),
    "replies": ([8], [1, 8]),
    "thinning": ([8], [2, 8]),
    "probed numbers": ([8], [3, 8]),
    "orders": ([8], [8]),
    "convergence": ([8], [8, 1]),
}


@pytest.mark.parametrize("name", sorted({*streams._KEYS, *PUBLISHED}))
def test_a_stream_keeps_its_published_draws(name):
    numbers, key = PUBLISHED[name]
    expected = np.random.default_rng([7, *key]).random(4)
    assert_array_equal(stream(7, name, *numbers).random(4), expected)


@pytest.mark.parametrize("numbers", [(), (1, 2)])
def test_a_stream_takes_exactly_its_numbers(numbers):
    with pytest.raises(ValueError, match="zip"):
        stream(7, "deal", *numbers)
