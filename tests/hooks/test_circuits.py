"""Patches of heads, MLPs and paths against TransformerLens and edits; estimates against them."""

import copy

import numpy as np
import pytest
import tiny
import torch
from tiny import distance

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks.circuits.attribution import Attribution
from beliefprobe.hooks.circuits.interchange import Pair
from beliefprobe.hooks.circuits.parts import TOKENS, Part, Port
from beliefprobe.hooks.circuits.secant import SecantNorm, SecantSoftmax, Switch

CANDIDATES = (5, 9, 11)
UNSPLIT = ("granite", "gemma4_text")  # Their blocks are not pre + attn + mlp.


def pairs_of(count=4, forks=2):
    """They share an opening, but for the last, which differs from its very first token on. The
    first is given twice."""
    rng, found = np.random.default_rng(0), []
    opening = rng.integers(3, 600, 6)
    for i in range(count):
        real = np.append(opening, rng.integers(3, 600, 8 + i))
        other = real.copy()
        other[0 if i == count - 1 else 8 + 3 * (i % 3)] = 601
        ends = rng.integers(3, 600, (forks, 2))
        found.append(Pair(*([np.append(x, y) for y in ends] for x in (real, other)), CANDIDATES))
    return [found[0], *found]


def opened(model, pairs, **options):
    engine = hooks.load(model, tiny.tokenizer(), **options)
    [batch] = engine.interchanges(pairs)
    return engine, batch, np.random.default_rng(1).normal(size=(len(batch.askers), 3))


def only(batch, *parts):
    return np.array([x in parts for x in batch.parts])


def by_edits(engine, real, other, parts):
    def edit(layer, head):
        hook = "mlp_out" if head is None else "z"
        starts = [hooks.Query(other[: end + 1]) for end in range(len(other))]
        states = torch.stack([x.points[hook][layer] for x in engine.read(starts, hooks=[hook])])
        values = states if head is None else states[:, head]
        return hooks.Replace(layer=layer, at=slice(None), hook=hook, heads=head, values=values)

    query = hooks.Query(real, CANDIDATES, edits=[edit(*x) for x in parts], relative=True)
    return engine.read([query])[0].logprobs


@pytest.mark.parametrize("family", [x for x in tiny.ON_THE_TREE if x not in UNSPLIT])
def test_every_family_is_patched_as_by_edits_and_its_parts_add_up(family, device):
    engine, batch, weights = opened(tiny.model(family).to(device), pairs := pairs_of())
    real, other = ([text for x in pairs for text in getattr(x, k)] for k in ("real", "other"))
    assert len(batch.owners) == sum(x.rows for x in pairs)
    attribution = Attribution(batch, weights)
    nodes, edges = attribution.nodes(), attribution.edges([Port(1, "v", 1)])
    for parts in ([Part(1, 2)], [Part(0, 1), Part(0, None), Part(1, 3)]):
        ours = batch.patched(only(batch, *parts)).cpu()
        assert (ours - batch.real.logprobs.cpu()).abs().max() > 1e-3
        for text in (3, -1):
            assert distance(ours[text], by_edits(engine, real[text], other[text], parts)) < 1e-4
    assert distance(batch.patched(only(batch, TOKENS)), batch.other.logprobs) < 1e-5
    assert distance(batch.patched(~only(batch, TOKENS)), batch.other.logprobs) < 1e-4
    assert distance(edges[:, -1, -1].sum(), nodes[:, -1].sum()) < 1e-4  # The last MLP has one edge.
    assert all(x.requires_grad and x.grad is None for x in engine.model.parameters())

    queries = ([hooks.Query(x, CANDIDATES) for x in texts] for texts in (real, other))
    whole, direct = engine.direct_effects(*queries, weights)
    changes = (batch.other.logprobs - batch.real.logprobs).cpu().numpy()
    assert distance(whole, np.vecdot(changes, weights)) < 1e-3
    assert distance(direct.sum(1), whole) < 5e-3


@pytest.mark.parametrize("family", ["gpt2", "llama", "gpt_neox"])
def test_head_and_path_patches_are_those_of_transformer_lens(family):
    from transformer_lens import patching
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    settings = {"scale_attn_by_inverse_layer_idx": False} if family == "gpt2" else {}
    model = tiny.model(family, num_hidden_layers=3, **settings)
    twin = copy.deepcopy(model)
    bridge = build_bridge_from_module(twin, type(twin).__name__, hf_config=twin.config).eval()
    _, batch, weights = opened(model, [pair := pairs_of(forks=1)[1]])
    real, other = (torch.tensor(x[0])[None] for x in (pair.real, pair.other))

    def score(logprobs):
        return logprobs @ torch.tensor(weights[0]).float()

    def metric(logits):
        return score(logits[0, -1, list(CANDIDATES)].log_softmax(0))

    def same(ours, theirs):
        ours = torch.cat([score(x) for x in ours])
        assert (ours - score(batch.real.logprobs)).abs().max() > 1e-3
        assert (ours - theirs.flatten()).abs().max() < 1e-5

    with torch.no_grad():
        own, source = (bridge.run_with_cache(x)[1] for x in (real, other))
        theirs = patching.get_act_patch_attn_head_out_all_pos(bridge, real, source, metric)
        same([batch.patched(only(batch, x)) for x in batch.parts if x.head is not None], theirs)
        for kind in "qkv":
            paths = patching.get_act_patch_direct_path(
                bridge, real, source, own, metric, 0, 1, kind
            )
            ports = [Port(layer, kind, head) for layer in (1, 2) for head in range(paths.shape[1])]
            assert len(ports) == (4 if family == "llama" and kind != "q" else 8)
            same([batch.path_patched(Part(0, 1), x) for x in ports], paths[1:])


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma2", "gpt_oss"])
def test_for_a_small_change_nodes_and_edges_are_their_exact_patches(family):
    model, pairs = tiny.model(family, num_hidden_layers=2), pairs_of()[1:2]
    table, [pair] = model.get_input_embeddings().weight.data, pairs
    table[601] = table[pair.real[0][pair.start]] + 0.01 * table[601]
    _, batch, weights = opened(model, pairs)
    attribution, ports = Attribution(batch, weights), [Port(1, kind, 1) for kind in "qkv"]

    def effect(logprobs):
        return ((logprobs - batch.real.logprobs).numpy() * weights).sum()

    exact = np.array([effect(batch.patched(only(batch, x))) for x in batch.parts])
    assert distance(attribution.nodes().sum(0), exact) < 0.05
    paths = [[effect(batch.path_patched(x, port)) for x in batch.parts[:6]] for port in ports]
    [edges] = attribution.edges(ports)
    assert distance(edges[:3, :6].ravel(), np.ravel(paths)) < 0.05 and not edges[:3, 6:].any()


@pytest.mark.parametrize("sharpness", [0.01, 1, 1000])
def test_the_secant_is_exact_however_sharp_the_attention(sharpness):
    near, far, values = torch.randn(3, 50, 7, generator=torch.Generator().manual_seed(0)).double()
    change, mask = sharpness * (far - near), torch.tensor([0] * 6 + [-torch.inf])
    scores = (sharpness * near + mask).requires_grad_()
    far = (scores + change).detach().log_softmax(1)
    weights = SecantSoftmax.apply(scores, far, Switch())
    [gradient] = torch.autograd.grad(weights, scores, values)
    assert torch.allclose((gradient * change).sum(1), ((far.exp() - weights) * values).sum(1))


@pytest.mark.parametrize("norm", [torch.nn.RMSNorm(7), torch.nn.LayerNorm(7)])
def test_a_norms_secant_sees_a_state_that_turns_right_round(norm):
    x, values = torch.randn(2, 50, 7, generator=torch.Generator().manual_seed(0))
    far, x = -2 * x, x.requires_grad_()
    both = SecantNorm.apply(x, norm, far, norm(far).detach(), Switch()), norm(x)
    ours, plain = ((torch.autograd.grad(y, x, values)[0] * (far - x)).sum(1) for y in both)
    assert torch.allclose(ours, ((norm(far) - norm(x)) * values).sum(1), atol=1e-4)
    assert plain.abs().max() < 0.01 * ours.abs().max()


def test_each_pair_has_its_own_choice_and_batches_change_nothing():
    engine, batch, _ = opened(tiny.model(), pairs := pairs_of())
    chosen = np.random.default_rng(0).random((len(pairs), len(batch.parts))) < 0.4
    alone = zip(engine.interchanges(pairs, 1), chosen, strict=True)
    assert distance(batch.patched(chosen), torch.cat([x.patched(own) for x, own in alone])) < 1e-5
    sizes = [len(x.owners) for x in engine.interchanges(pairs_of(120))]
    assert len(sizes) > 2 and max(sizes) <= engine.limits.pack_tokens // 4


@pytest.mark.parametrize("dtype", ["mixed-float32", "bfloat16"])
def test_weights_of_16_bits_give_nearly_the_same(dtype):
    def measured(model, **options):
        engine, batch, weights = opened(model, pairs := pairs_of()[-1:], **options)
        queries = ([hooks.Query(x, CANDIDATES) for x in y] for y in (pairs[0].real, pairs[0].other))
        path = batch.path_patched(Part(0, 1), Port(1, "v", 0))
        nodes = Attribution(batch, weights).nodes().sum(0)
        return path, nodes, engine.direct_effects(*queries, weights)[1].sum(0)

    model = tiny.model().bfloat16()
    for ours, exact in zip(measured(model, dtype=dtype), measured(model.float()), strict=True):
        assert distance(ours, exact) < (0.2 if dtype == "bfloat16" else 1e-3)


@pytest.mark.parametrize(("family", "cause"), [("bloom", "token tree"), ("granite", "add up")])
def test_a_model_without_such_parts_is_refused(family, cause):
    with pytest.raises(InputError, match=cause):
        opened(tiny.model(family), pairs_of())
