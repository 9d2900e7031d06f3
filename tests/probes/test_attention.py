import numpy as np
from numpy.testing import assert_allclose

from beliefprobe import probes

LENGTHS = np.arange(60) % 3 + 3


def attention(first=1.0, seed=0):
    """Two layers of three heads. Span 0 is a sink, and rounds differ in their number of tokens."""
    tokens = np.random.default_rng(seed).integers(5, 9, (60, 7)) * (
        np.arange(7) <= LENGTHS[:, None]
    )
    weights = tokens * [50, first, 1, 1, 1, 1, 1]
    received = (weights / weights.sum(1, keepdims=True))[:, None].repeat(3, 1)
    return [(received, tokens / tokens.sum(1, keepdims=True))] * 2


def test_a_sink_alone_gives_no_round_a_privilege():
    result = probes.privilege(attention(), LENGTHS, np.arange(60))
    assert_allclose(result.ends.value, [1, 1, 1, 0, 0], atol=1e-12)
    assert_allclose(result.spans.groupby("length")[["phi", "uniform"]].sum(), 2)
    assert (result.spans.query("span > 0").ratio < 0.2).all()


def test_a_planted_primacy_is_found():
    ends = probes.privilege(attention(first=2), LENGTHS, np.arange(60)).ends.set_index("part")
    assert_allclose(ends.value["first"] / ends.value["middle"], 2)
    assert ends.low["first_minus_middle"] > 0.7
    assert_allclose(ends.value["last_minus_middle"], 0, atol=1e-12)


def test_heads_are_averaged_over_games_of_equal_length():
    layers = attention()
    layers[1] = (layers[1][0] * np.array([1, 2, 3])[:, None], layers[1][1])
    result = probes.privilege(layers, LENGTHS, np.arange(60))
    heads = result.heads.set_index(["length", "layer", "head", "span"])
    assert_allclose(heads.received[4, 1, 2, 3], layers[1][0][LENGTHS == 4, 2, 3].mean())
    summed = heads.received.groupby(["length", "span"]).sum() / 3
    assert_allclose(result.spans.phi, summed)
