"""Bundled branches, spared rows and stand-in kernels change the work, and not the readings."""

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.hooks import Block, Query, standins
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.tree import tiling


def branches(rng, count):
    """Each leaves an earlier one at a random place. Some are knocked out along the way."""
    texts, queries = [rng.integers(100, size=150)], []
    for _ in range(count):
        stem = texts[rng.integers(len(texts))]
        stem = stem[: len(stem) - rng.integers(min(30, len(stem) - 5))]
        texts.append(text := np.append(stem, rng.integers(100, size=rng.integers(12))))
        blocked = Block(layer=1, at=[-2, -1], keys=[1, len(text) - 3])
        edits = [blocked] if rng.random() < 0.3 else []
        queries.append(Query(text, (3, 4), text % 3, whole_path=True, edits=edits))
    return queries


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt2"])
@pytest.mark.parametrize("seed", range(2))
def test_random_trees_are_bundled_and_equal_plain_passes(family, seed, device, monkeypatch):
    engine = hooks.load(tiny.model(family).to(device), tiny.tokenizer())
    queries, sizes, tile = branches(np.random.default_rng(seed), 24), [], tiling._tile
    monkeypatch.setattr(tiling, "_tile", lambda x: sizes.extend(len(b.lanes) for b in x) or tile(x))
    tree, plain = engine.reader(longest=500, n_spans=3), Plain(engine.anatomy, n_spans=3)
    found = [*tree.read(queries[:8]), *tree.read(queries[8:])]
    assert max(sizes) > 2
    for ours, theirs in zip(found, plain.read(queries), strict=True):
        assert distance(ours.resid, theirs.resid) < 1e-4
        assert distance(ours.logprobs, theirs.logprobs) < 1e-4
        for name in ("attention", "path_attention"):
            mine, plains = getattr(ours, name), getattr(theirs, name)
            assert distance(mine.received, plains.received) < 1e-4
            # The plain path reads the mask off the weights, so its null leaves out blocked keys.
            assert ours.context.edits or distance(mine.uniform, plains.uniform) < 1e-4


def test_the_last_block_multiplies_only_what_is_read():
    engine, text, seen = hooks.load(tiny.model(), tiny.tokenizer()), np.arange(10, 50), []
    for block in engine.network.blocks:
        block.mlp.register_forward_hook(lambda _m, _i, x: seen.append(int(x.any(-1).sum())))
    middle, last = engine.read([Query(text[:9]), Query(text)], hooks=["mlp_out", "z"])
    assert seen[-len(engine.network.blocks) :] == [40] * (len(engine.network.blocks) - 1) + [2]
    expected = plain_pass(engine.model, text)[0]
    assert distance(torch.stack([middle.resid, last.resid], 1), expected[:, [8, -1]]) < 1e-5


@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
@pytest.mark.parametrize(
    ("kernels", "dtype", "limit"),
    [
        (standins.laid_out, torch.bfloat16, 0.01),
        (standins.laid_out, torch.float32, 1e-5),
        (standins.fused, torch.float32, 1e-5),
    ],
)
def test_other_kernels_give_the_models_own_products(family, kernels, dtype, limit, monkeypatch):
    monkeypatch.setattr(standins, "_MIN_FLOAT32", 0)
    model = tiny.model(family).to(dtype)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.data.normal_()
    matrices, forwards = standins.matrices(model), kernels(model, dtype)
    if matrices[0] not in forwards:
        pytest.skip("This CPU has no such kernels.")
    with torch.inference_mode():
        for module in matrices:
            x = torch.randn(1, getattr(module, "nx", None) or module.in_features, 7).to(dtype).mT
            assert distance(forwards[module](x), module(x)) < limit


def test_new_texts_see_new_weights_and_no_stand_in_is_left():
    engine = hooks.load(tiny.model("gpt2").bfloat16(), tiny.tokenizer())
    write = lambda: engine.generate([range(5, 20)], max_tokens=6, stops=(), capture=True)[0]  # noqa: E731
    write()
    held = engine.reader(longest=9)
    for token in range(5):
        held.read([Query([token])])
    engine.network.blocks[0].mlp.c_proj.weight.data.mul_(-30)
    assert distance(held.read([Query([9])])[0].resid, plain_pass(engine.model, [9])[0][:, 0]) < 0.05
    written = write()
    expected = plain_pass(engine.model, [*range(5, 20), *written.tokens[:-1]])[0][:, -1]
    assert distance(written.points["resid_post"][-1], expected) < 0.05
    assert not any("forward" in vars(module) for module in engine.model.modules())
