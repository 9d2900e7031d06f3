"""Attention in its forms, against full matrices from plain transformers."""

import numpy as np
import pytest
import tiny
import torch
from tiny import plain_pass

from beliefprobe import hooks
from beliefprobe.hooks import profiles

IDS = np.random.default_rng(0).integers(3, tiny.VOCABULARY, 300)  # three lanes


def value_norms(model):
    """(layer, head, pos)."""
    found, heads = [], model.config.num_attention_heads
    handles = [
        block.self_attn.v_proj.register_forward_hook(lambda _m, _i, v: found.append(v[0].cpu()))
        for block in model.model.layers
    ]
    plain_pass(model, IDS)
    for handle in handles:
        handle.remove()
    norms = torch.stack(found).unflatten(2, (-1, 8)).norm(dim=-1).mT
    return norms.repeat_interleave(heads // norms.shape[1], 1).numpy()


def assert_sums(sums, matrix, first=0):
    np.testing.assert_allclose(sums.path, matrix.sum(2), atol=2e-4, rtol=1e-4)
    np.testing.assert_allclose(sums.last, matrix[:, :, -1], atol=1e-5)
    for n in (20, 300):
        phi = matrix[:, :, :n, :n].sum(2)
        np.testing.assert_allclose(sums.gap[..., n - 1], phi[..., first] - phi[..., -1], atol=2e-4)


def renormalised(matrix, gains):
    weighted = matrix * gains
    return weighted / np.maximum(weighted.sum(-1, keepdims=True), 1e-30)


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt_oss", "gpt_neo"])
def test_every_form_equals_its_definition(family, device, monkeypatch):
    monkeypatch.setattr(profiles, "find_sinks", lambda *_: [0, 140])
    engine = hooks.load(tiny.model(family).to(device), tiny.tokenizer())
    found, matrix = engine.attention_profile(IDS), np.stack(plain_pass(engine.model, IDS)[2])
    even, kept = renormalised(matrix[:, :1] > 0, 1), ~np.isin(np.arange(300), [0, 140])
    assert found.sinks == [0, 140]
    assert_sums(found.measured["raw"], matrix)
    assert_sums(found.uniform["raw"], even)
    assert_sums(found.measured["sink_free"], renormalised(matrix, kept), first=1)
    assert_sums(found.uniform["sink_free"], renormalised(even, kept), first=1)
    if engine.plain_reason():
        assert "value_weighted" not in found.measured
    else:
        weighted = renormalised(matrix, value_norms(engine.model)[:, :, None])
        assert_sums(found.measured["value_weighted"], weighted)
        assert_sums(found.uniform["value_weighted"], even)


def test_uniform_attention_gives_equation_3_and_no_sink():
    model = tiny.model()
    for block in model.model.layers:
        block.self_attn.q_proj.weight.data.zero_()
    found = hooks.load(model, tiny.tokenizer()).attention_profile(IDS)
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, 301)))
    assert found.sinks == []
    for sums in (found.measured["raw"], found.measured["sink_free"], found.uniform["raw"]):
        np.testing.assert_allclose(
            sums.path.mean(1).sum(0), 2 * (harmonic[-1] - harmonic[:-1]), 1e-5
        )
        np.testing.assert_allclose(sums.gap.mean(1).sum(0), 2 * harmonic[:-1], atol=1e-4)


def test_a_planted_sink_is_found_but_no_token_that_only_its_neighbour_reads():
    even = renormalised(np.tril(np.ones((60, 60))), 1)
    previous = np.eye(60, k=-1)
    sunk = np.where(np.arange(60)[:, None] >= 17, 0.6 * even + 0.4 * np.eye(60)[17], even)
    received = np.stack([previous, sunk]).sum(1)[:, None]
    assert profiles.find_sinks(received, even.sum(0)) == [17]
