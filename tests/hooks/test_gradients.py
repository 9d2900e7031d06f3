"""The differentiable pass and the logit lens, against plain transformers."""

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks import standins
from beliefprobe.hooks.tree.depth_first import DepthFirst


def branching(seed, count=9, longest=20, tokens=600):
    """Each text goes on from a part of an earlier one. One is given twice, and one is a prefix."""
    rng = np.random.default_rng(seed)
    texts = [rng.integers(3, tokens, longest)]
    for _ in range(count):
        start = texts[rng.integers(len(texts))][: rng.integers(longest)]
        texts.append(np.append(start, rng.integers(3, tokens, rng.integers(1, longest))))
    return [*texts, texts[2], texts[0][:5]]


def gradients(model, logprobs):
    """Of a sum in which every text and candidate counts differently."""
    weights = [x for x in model.parameters() if x.requires_grad]
    mix = torch.randn(logprobs.shape, generator=torch.Generator().manual_seed(0)).to(logprobs)
    found = torch.autograd.grad((logprobs * mix).sum(), weights, materialize_grads=True)
    return torch.cat([x.flatten() for x in found])


def plain_logprobs(model, texts, wanted, relative=False):
    rows = []
    for text, own in zip(texts, wanted, strict=True):
        logits = model(torch.tensor(text, device=model.device)[None], use_cache=False).logits[0, -1]
        rows.append(logits[own].log_softmax(0) if relative else logits.log_softmax(0)[own])
    return torch.stack(rows)


@pytest.mark.parametrize("family", [*tiny.ON_THE_TREE, "bloom", "lfm2", "mamba"])
def test_values_and_gradients_are_those_of_plain_transformers(family, device):
    engine = hooks.load(model := tiny.model(family).to(device), tiny.tokenizer())
    texts = branching(0)
    wanted = np.random.default_rng(0).permutation(600)[: 3 * len(texts)].reshape(-1, 3)
    for relative in (False, True):
        before = engine.network.tokens_computed
        ours = engine.differentiate(texts, wanted, relative=relative).logprobs
        plain = plain_logprobs(model, texts, wanted, relative)
        assert distance(ours.detach(), plain.detach()) < 2e-5
        assert distance(gradients(model, ours), gradients(model, plain)) < 1e-4
        prefixes = {x[: i + 1].tobytes() for x in texts for i in range(len(x))}
        shared = engine.network.tokens_computed - before == len(prefixes) > 64
        assert shared == (family in tiny.ON_THE_TREE)
    resid, logprobs, _ = plain_pass(model, texts[0])
    lens = engine.unembed(resid[-1], wanted[0])
    assert distance(lens, logprobs[:, wanted[0]].log_softmax(1)) < 1e-4


@pytest.mark.parametrize("seed", range(20))
def test_a_row_attends_to_its_own_path_once_and_to_nothing_else(seed):
    texts = branching(seed, count=2 + 3 * seed, longest=5 + 4 * seed, tokens=6)
    tree = DepthFirst(texts)
    [tile], seen = tree.tiles, {}
    for rows, slots, on_path, keys in zip(
        tile.rows, tile.slots, tile.on_path, tile.key_positions, strict=True
    ):
        for row, visible in zip(rows, on_path, strict=True):
            seen[row] = sorted(slots[visible & (keys <= tree.positions[row])])
    for text, path, end in zip(texts, tree.paths, tree.ends, strict=True):
        assert (tree.tokens[path[: len(text)]] == text).all() and (path[len(text) :] == -1).all()
        assert all(seen[row] == list(path[: i + 1]) for i, row in enumerate(path[: len(text)]))
        assert end == path[len(text) - 1]
    assert tile.slots.shape[1] <= 64 + max(map(len, texts))


@pytest.mark.parametrize("hook", ["resid_post", "z"])
def test_a_shared_state_of_a_frozen_model_gets_the_gradient_of_all_its_texts(hook):
    engine = hooks.load(model := tiny.model().requires_grad_(False), tiny.tokenizer())
    texts, block = branching(1), model.model.layers[0]
    graph = engine.differentiate(texts, [5, 7], hooks=[hook])
    [[ours]] = torch.autograd.grad(graph.logprobs[:, 0].sum(), graph.points[hook][0])

    kept, plain = [], torch.zeros_like(ours)
    model.requires_grad_(True)
    module = block if hook == "resid_post" else block.self_attn.o_proj
    with module.register_forward_hook(lambda _, x, y: kept.append(y if module is block else x[0])):
        logprobs = plain_logprobs(model, texts, [[5]] * len(texts))
    for path, [own] in zip(graph.paths, torch.autograd.grad(logprobs.sum(), kept), strict=True):
        plain[path[: len(own)]] += own
    assert distance(ours.flatten(), plain.flatten()) < 1e-5


@pytest.mark.parametrize(
    ("stored", "dtype", "error"),
    [(torch.bfloat16, "mixed-float32", 0.01), (torch.float32, "mixed-bfloat16", 0.1)],
)
def test_mixed_arithmetic_has_the_gradients_of_float32(stored, dtype, error):
    def of(model, **options):
        model.transformer.h[1:].requires_grad_(False)
        engine = hooks.load(model, tiny.tokenizer(), **options)
        return gradients(model, engine.differentiate(branching(0), [5, 7]).logprobs)

    model = tiny.model("gpt2", num_hidden_layers=3).to(stored)
    assert distance(of(model, dtype=dtype), of(model.float())) < error


def test_large_logits_keep_their_differences_in_16_bits():
    model = tiny.model("gptj").bfloat16()
    model.lm_head.bias.data -= 100
    engine = hooks.load(model, tiny.tokenizer())
    whole, among = (engine.differentiate([[4, 5]], range(9), relative=x).logprobs for x in (0, 1))
    assert whole.log_softmax(1).allclose(among, atol=1e-4)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_faster_products_pass_gradients_on(family, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(standins, "_MIN_FLOAT32", 1)
    engine, texts = hooks.load(model := tiny.model(family), tiny.tokenizer()), branching(0)
    engine.network.blocks[1].requires_grad_(False)
    ours = engine.differentiate(texts, [5, 7]).logprobs
    plain = plain_logprobs(model, texts, [[5, 7]] * len(texts))
    assert distance(gradients(model, ours), gradients(model, plain)) < 1e-4


def test_what_cannot_be_differentiated_or_unembedded_is_refused():
    engine = hooks.load(model := tiny.model("gpt2", n_positions=32), tiny.tokenizer())
    for texts, candidates, cause in (
        ([], [1], "at least one token"),
        ([[1], [2], [3]], [[1], [2]], "for all or for each"),
        ([[1, 9999]], [1], "Token ids"),
        ([[1] * 33], [1], "context holds 32"),
    ):
        with pytest.raises(InputError, match=cause):
            engine.differentiate(texts, candidates)
    with pytest.raises(InputError, match="need the token tree"):
        hooks.load(tiny.model("bloom"), tiny.tokenizer()).differentiate([[1]], [1], hooks=["z"])
    with pytest.raises(InputError, match=r"\(row, 32\)"):
        engine.unembed(np.zeros((2, 31)), [1, 2])

    first = []  # Its final norm also reads the first block.
    model.transformer.h[0].register_forward_hook(lambda _m, _i, x: first.append(x))
    model.transformer.ln_f.register_forward_pre_hook(lambda _, x: x[0] + first[-1])
    with pytest.raises(InputError, match="last block's output alone"):
        hooks.load(model, tiny.tokenizer()).unembed(np.zeros((2, 32)), [1, 2])
