"""Each architecture against plain transformers with eager attention, in float32."""

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks import Query
from beliefprobe.hooks.loading.identity import weights_digest

CANDIDATES = (5, 70, 300)
RECURRENT = {"lfm2": [1], "qwen3_5": [1], "jamba": [1], "mamba": []}  # their layers of attention


def random_tree(seed):
    """Texts that branch off one another at random points, some longer than one lane."""
    rng = np.random.default_rng(seed)
    texts = [rng.integers(3, tiny.VOCABULARY, 40)]
    for length in (1, 3, 150, 20, 7, 0, 12):
        parent = texts[rng.integers(len(texts))]
        new = rng.integers(3, tiny.VOCABULARY, length)
        texts.append(np.append(parent[: rng.integers(1, len(parent) + 1)], new))
    return texts


def assert_reads_match(engine, seed=0):
    texts = random_tree(seed)
    reader = engine.reader(longest=400, n_spans=4)
    queries = [Query(t, CANDIDATES, np.arange(len(t)) // 5 % 4, whole_path=True) for t in texts]
    readings = reader.read(queries[:4])
    readings += reader.read(queries[4:])
    for query, reading in zip(queries, readings, strict=True):
        resid, logprobs, attentions = plain_pass(engine.model, query.tokens)
        assert distance(reading.resid, resid[:, -1]) < 1e-4
        assert distance(reading.logprobs, logprobs[-1, CANDIDATES]) < 1e-4
        assert len(attentions) == len(engine.attention_layers)
        if attentions:
            by_span = torch.stack(attentions) @ torch.eye(4)[query.spans]
            assert distance(reading.attention.received, by_span[:, :, -1]) < 1e-4
            assert distance(reading.path_attention.received, by_span.sum(2)) < 1e-4
    if attentions:
        longest = max(texts, key=len)
        summed = torch.stack(plain_pass(engine.model, longest)[2]).sum(2)
        assert distance(engine.attention_received(longest), summed) < 1e-4


@pytest.mark.parametrize("family", tiny.ON_THE_TREE)
def test_the_tree_equals_eager_transformers(family, device):
    engine = hooks.load(tiny.model(family).to(device), tiny.tokenizer())
    assert engine.plain_reason(400) is None
    assert_reads_match(engine)


@pytest.mark.parametrize("family", tiny.ON_THE_PLAIN_PATH)
def test_other_models_take_the_plain_path_and_are_right(family):
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    assert engine.plain_reason()
    assert engine.attention_layers == RECURRENT.get(family, [0, 1])
    assert_reads_match(engine)


@pytest.mark.parametrize("seed", range(1, 9))
def test_any_tree_in_any_packing_gives_the_same(seed):
    engine = hooks.load(tiny.model("gpt2"), tiny.tokenizer())
    engine.limits.pack_tokens, engine.limits.tile_cells = 2**seed, 4**seed
    assert_reads_match(engine, seed)


def test_longrope_leaves_the_tree_past_its_original_context():
    engine = hooks.load(tiny.model("phi3", **tiny.LONGROPE), tiny.tokenizer())
    assert engine.plain_reason(32) is None
    assert "position encoding" in engine.plain_reason(33)
    assert_reads_match(engine)
    with pytest.raises(ValueError, match="up to 32 tokens"):
        engine.reader(longest=32).read([Query(np.arange(40))])


@pytest.mark.parametrize(("family", "windowed"), [("gemma2", 0), ("qwen2_moe", 0), ("gpt_neo", 1)])
def test_the_null_follows_each_layers_own_mask(family, windowed):
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    [reading] = engine.read([Query(np.arange(3, 23), spans=np.arange(20) // 5)], n_spans=4)
    assert reading.attention.uniform[windowed].tolist() == [0, 0, 3 / 8, 5 / 8]
    assert reading.attention.uniform[1 - windowed].tolist() == [0.25] * 4


def test_uniform_attention_gives_the_harmonic_tail():
    model, n = tiny.model(), 150
    for block in model.model.layers:
        block.self_attn.q_proj.weight.data.zero_()
    engine = hooks.load(model, tiny.tokenizer())
    tail = np.cumsum(1 / np.arange(n, 0, -1))[::-1]  # H(n) − H(j − 1)
    received = engine.attention_received(np.arange(n))
    [reading] = engine.read([Query(np.arange(n), spans=np.arange(n), whole_path=True)], n_spans=n)
    np.testing.assert_allclose(received.mean(1).sum(0), 2 * tail, rtol=1e-5)
    np.testing.assert_allclose(reading.path_attention.uniform.sum(0), 2 * tail, rtol=1e-5)


def test_offloaded_weights_give_the_same(model_folder, tmp_path):
    places = {"model.embed_tokens": "cpu", "model.layers.0": "cpu", "model.rotary_emb": "cpu"}
    places |= dict.fromkeys(["model.layers.1", "model.norm", "lm_head"], "disk")
    load = tiny.AutoModelForCausalLM.from_pretrained
    offloaded = load(model_folder, device_map=places, offload_folder=tmp_path, dtype="bfloat16")
    engines = [
        hooks.load(m, tiny.tokenizer()) for m in (offloaded, load(model_folder, dtype="bfloat16"))
    ]
    ours, whole = (engine.read([Query(np.arange(30), CANDIDATES)])[0] for engine in engines)
    assert engines[0].plain_reason() is None
    assert torch.equal(ours.resid, whole.resid)
    assert torch.equal(ours.logprobs, whole.logprobs)


INSIDE = ("attn_out", "mlp_out", "z")
NO_PARTS = {"granite": "add up", "gemma4_text": "add up"} | dict.fromkeys(
    RECURRENT, "Not every layer"
)
FAMILIES = [name for name in tiny.ON_THE_TREE | tiny.ON_THE_PLAIN_PATH if name not in NO_PARTS]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_sublayers_add_up_to_the_residual_stream(family, device):
    engine = hooks.load(tiny.model(family).to(device), tiny.tokenizer())
    for reading in engine.read([Query(text) for text in random_tree(0)[:3]], hooks=INSIDE):
        added = reading.points["attn_out"] + reading.points["mlp_out"]
        assert distance(reading.resid[0] + added[1], reading.resid[1]) < 1e-5


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("family", "attention", "mlp", "projection"),
    [
        ("llama", "self_attn", "mlp", "self_attn.o_proj"),
        ("gpt_neox", "attention", "mlp", "attention.dense"),
        ("gemma2", "post_attention_layernorm", "post_feedforward_layernorm", "self_attn.o_proj"),
    ],
)
def test_each_hook_point_is_the_module_of_that_name(family, attention, mlp, projection, dtype):
    model, seen = tiny.model(family).to(dtype), {}
    [reading] = hooks.load(model, tiny.tokenizer()).read([Query(np.arange(9))], hooks=INSIDE)
    part = model.get_decoder().layers[1].get_submodule
    part(attention).register_forward_hook(lambda _m, _i, x: seen.update(attn_out=x[0]))
    part(mlp).register_forward_hook(lambda _m, _i, x: seen.update(mlp_out=x[0]))
    part(projection).register_forward_pre_hook(lambda _m, x: seen.update(z=x[0]))
    plain_pass(model, np.arange(9))
    for name in INSIDE:
        expected = seen[name].reshape(9, -1)[-1]
        assert distance(reading.points[name][1].flatten(), expected) < 20 * torch.finfo(dtype).eps


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("family", "message"), NO_PARTS.items())
def test_hook_points_that_would_not_add_up_are_refused(family, message, dtype):
    engine = hooks.load(tiny.model(family).to(dtype), tiny.tokenizer())
    with pytest.raises(InputError, match=message):
        engine.reader(longest=9, hooks=["attn_out"])


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_oss", "mamba"])
def test_an_untrained_twin_depends_on_its_seed_alone(family, device):
    engines = [hooks.load(tiny.model(family, seed=s).to(device), tiny.tokenizer()) for s in (0, 1)]
    state = torch.get_rng_state()
    twins = [
        weights_digest(hooks.untrained_twin(x, seed=s)().model) for x in engines for s in (7, 8)
    ]
    assert twins[:2] == twins[2:]
    assert len({*twins, *(weights_digest(engine.model) for engine in engines)}) == 4
    assert torch.equal(state, torch.get_rng_state())
