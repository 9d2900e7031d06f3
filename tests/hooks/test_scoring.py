"""Whole continuations and samples, against one plain pass for each string."""

from collections import Counter

import numpy as np
import pytest
import tiny
import torch
from tiny import plain_pass

from beliefprobe import hooks
from beliefprobe.hooks import Add, Query, scoring
from beliefprobe.hooks.scoring import Among, Continuations, Stem, sample


def whole(model, stem, tail):
    """The tail's log-probability, and the distribution after it."""
    logprobs = plain_pass(model, [*stem, *tail])[1][len(stem) - 1 :]
    return float(logprobs[range(len(tail)), list(tail)].sum()), logprobs[-1]


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "bloom"])
def test_continuations_equal_whole_strings(family, device, monkeypatch):
    monkeypatch.setattr(scoring, "_ROWS", 20)  # so that the stems take several batches
    rng, engine = (
        np.random.default_rng(0),
        hooks.load(tiny.model(family).to(device), tiny.tokenizer()),
    )
    stems = [rng.integers(3, 600, n).tolist() for n in (12, 30, 5)]
    tails = [rng.integers(3, 6, n).tolist() for n in rng.integers(0, 4, 10)]
    members = rng.random(tiny.VOCABULARY) < 0.3
    expected = [[whole(engine.model, stem, tail) for tail in tails] for stem in stems]
    reader, queries = engine.reader(longest=40), list(map(Stem, stems))
    np.testing.assert_allclose(
        Continuations(tails).score(reader, queries),
        [[score for score, _ in row] for row in expected],
        atol=1e-4,
    )
    np.testing.assert_allclose(
        Continuations(tails, Among(members)).score(reader, queries),
        [[score + after[members].logsumexp(0) for score, after in row] for row in expected],
        atol=1e-4,
    )


def test_a_hundred_answers_compute_their_context_once():
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    context, answers = "The lamp was red. " * 30, [f" {n}." for n in range(100)]
    before = engine.network.tokens_computed
    assert engine.logprobs(context, answers).shape == (100,)
    assert engine.network.tokens_computed - before <= len(engine.tokenizer.encode(context)) + 102
    assert engine.logprobs(context, []).shape == (0,)


def test_an_edit_may_lie_in_the_continuation():
    engine, stem = hooks.load(tiny.model(), tiny.tokenizer()), [5, 6, 7]
    edit = Add(layer=0, at=3, vector=torch.ones(32))
    [[short, long]] = Continuations([[8], [8, 9]]).score(
        engine.reader(longest=5), [Stem(stem, within={(8,): edit})]
    )
    [edited] = engine.read([Query([*stem, 8], (9,), edits=[edit])])
    assert short == pytest.approx(whole(engine.model, stem, [8])[0], abs=1e-4)
    assert long - short == pytest.approx(float(edited.logprobs), abs=1e-4)
    assert abs(long - whole(engine.model, stem, [8, 9])[0]) > 0.01


def test_samples_follow_the_model_and_stop_when_told(device):
    model = tiny.model()
    model.lm_head.weight.data *= 5  # A few tokens hold most of the probability.
    engine, stems = hooks.load(model.to(device), tiny.tokenizer()), [[5, 6, 7], [5, 9]]
    uniforms = np.random.default_rng(0).random((2, 3000, 2))
    found = sample(
        engine.reader(longest=6), list(map(Stem, stems)), uniforms, lambda tail: tail[0] % 2 == 0
    )
    for stem, tails in zip(stems, found, strict=True):
        assert all(len(tail) == 2 - tail[0] % 2 for tail in tails)
        for tail, count in Counter(tails).most_common(6):
            p = np.exp(whole(engine.model, stem, tail)[0])
            assert abs(count - 3000 * p) < 4 * np.sqrt(3000 * p)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "granite", "bloom"])
@pytest.mark.parametrize("company", [False, True])
def test_relative_scores_are_the_whole_vocabularys_renormalised(family, company, device):
    model, ids = tiny.model(family).to(device), np.arange(3, 20)
    engine, widths = hooks.load(model, tiny.tokenizer()), ((5, 9), (7, 8, 9))
    queries = [hooks.Query(ids, x, relative=True) for x in widths]
    readings = engine.read(queries + [hooks.Query(ids[:5], (4,))] * company)
    for reading, candidates in zip(readings, widths, strict=False):
        expected = tiny.plain_pass(model, ids)[1][-1, candidates].log_softmax(0)
        np.testing.assert_allclose(reading.logprobs, expected, atol=1e-4)
