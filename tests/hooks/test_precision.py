"""Scores in float32, mixed arithmetic, the default precision, and limits that follow rounding."""

import copy
import gc
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass
from transformers import AutoModelForCausalLM

from beliefprobe import hooks, study
from beliefprobe.errors import InputError
from beliefprobe.hooks import Query, engine, precision
from beliefprobe.hooks.checks import tolerance
from beliefprobe.hooks.loading import checkpoints, choosing, rounding
from beliefprobe.hooks.plain import Plain
from beliefprobe.hooks.precision import Precision, Rounding
from beliefprobe.hooks.scoring import Among
from beliefprobe.hooks.tree import attention
from beliefprobe.tasks import Game

TEXT = np.random.default_rng(0).integers(3, tiny.VOCABULARY, 30)
EVERY = range(tiny.VOCABULARY)
CPU = torch.device("cpu")


def with_huge_scores(family="gpt_neox", size=256.0, **settings):
    """As in Pythia: queries and keys share a large constant, of which the softmax sees nothing."""
    model = tiny.model(family, **settings)
    for name, bias in model.named_parameters():
        if name.endswith("query_key_value.bias"):
            bias.data.view(4, 3, 8)[:, :2, -1] = size  # (head, q k v, d_head), where RoPE is not
        if name.endswith("query_key_value.weight"):
            bias.data.view(4, 3, 8, -1)[:, :2, -1] = 0
    return model


@pytest.mark.parametrize("family", ["gpt_neox", "bloom"])
def test_scores_of_1e5_lose_no_more_in_bfloat16_than_with_sdpa(family):
    model = with_huge_scores(family, size=512.0).bfloat16()
    exact = plain_pass(copy.deepcopy(model).double(), TEXT)[0][:, -1]
    eager = distance(plain_pass(model, TEXT)[0][:, -1], exact)
    loaded = hooks.load(model, tiny.tokenizer())
    assert (loaded.plain_reason() is None) == (family == "gpt_neox")
    limit = 0.03  # Bloom has no SDPA.
    if family == "gpt_neox":
        model.set_attn_implementation("sdpa")
        limit = 1.1 * distance(plain_pass(model, TEXT)[0][:, -1], exact)
    assert eager > 5 * limit
    for reader in (loaded.reader(longest=30), Plain(loaded.anatomy)):
        assert distance(reader.read([Query(TEXT)])[0].resid, exact) < limit


@pytest.mark.parametrize("family", tiny.ON_THE_TREE | tiny.ON_THE_PLAIN_PATH)
def test_mixed_arithmetic_on_16_bit_weights(family, device):
    """Its float32 is float32; its 16-bit products leave a float32 stream; the weights stay."""
    model = tiny.model(family).to(device)
    wide = copy.deepcopy(model)
    for narrow, same in zip(model.parameters(), wide.parameters(), strict=True):
        narrow.data = narrow.data.bfloat16()
        same.data = narrow.data.float()
    weights, (resid, logprobs, _) = list(model.parameters()), plain_pass(wide, TEXT)
    loaded = hooks.load(model, tiny.tokenizer(), dtype="mixed-float32")
    assert (loaded.plain_reason() is None) == (family in tiny.ON_THE_TREE)
    [reading] = loaded.read([Query(TEXT, EVERY)])
    assert distance(reading.resid, resid[:, -1]) < 1e-4
    assert distance(reading.logprobs, logprobs[-1]) < 1e-4
    with loaded.network.mixing(torch.float16):
        [reading] = loaded.read([Query(TEXT)])
    assert reading.resid.dtype == torch.float32
    assert 1e-5 < distance(reading.resid, resid[:, -1]) < 0.02
    assert all(x is y for x, y in zip(weights, model.parameters(), strict=True))
    assert not any("forward" in vars(module) for module in model.modules())


@contextmanager
def tf32(_device):
    try:
        torch.set_float32_matmul_precision("high")
        yield
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("setting", "device"),
    [
        (torch.autocast, "cpu"),
        pytest.param(torch.autocast, "cuda", marks=pytest.mark.cuda),
        pytest.param(tf32, "cuda", marks=pytest.mark.cuda),
    ],
)
@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_float32_is_float32_whatever_the_process_has_set(family, setting, device):
    model = tiny.model(family, hidden_size=128).to(device)
    query = Query(TEXT, spans=np.arange(30) % 3, reduce=Among(np.arange(tiny.VOCABULARY) % 2))

    def numbers():
        loaded = hooks.load(model, tiny.tokenizer())
        assert loaded.precision == "float32"
        assert (loaded.plain_reason() is None) == (family in tiny.ON_THE_TREE)
        [reading] = loaded.read([query], n_spans=3)
        paid = loaded.attention_profile(TEXT).measured["raw"].path
        return reading.resid, reading.attention.received, reading.reduced[None], paid

    exact, plain = numbers(), plain_pass(model, TEXT)[0]
    with setting(device):
        assert max(map(distance, numbers(), exact)) < 1e-5
        assert distance(plain_pass(model, TEXT)[0], plain) > 1e-4  # The setting is in force again.


def test_the_tf32_switch_is_off_during_a_pass_and_put_back():
    model, seen = tiny.model(), set()
    switch = torch.backends.cuda.matmul
    model.model.norm.register_forward_hook(lambda *_: seen.add(switch.fp32_precision))
    with tf32("cpu"):
        hooks.load(model, tiny.tokenizer()).read([Query(TEXT)])
        assert (seen, switch.fp32_precision) == ({"ieee"}, "tf32")


def test_only_one_block_is_widened_at_a_time_and_ctrl_c_puts_it_back():
    model, widened = tiny.model(num_hidden_layers=3).bfloat16(), []
    loaded = hooks.load(model, tiny.tokenizer(), dtype="mixed-float32")

    def interrupt(*_):
        widened.extend(x.mlp.up_proj.weight.dtype == torch.float32 for x in model.model.layers)
        raise KeyboardInterrupt

    model.model.layers[1].mlp.register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        loaded.read([Query(TEXT)])
    assert widened == [False, True, False]
    assert {x.dtype for x in model.parameters()} == {torch.bfloat16}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("precisions")
    models = {
        "benign": tiny.model().bfloat16(),
        "offset": tiny.model("gpt2", initializer_range=0.02),
        "wide": tiny.model(),
    }
    # All that tells two texts apart is small beside this, as in SmolLM2.
    models["offset"].transformer.wpe.weight.data += 0.3 * torch.randn(32)
    models["overflowing"] = copy.deepcopy(models["offset"]).bfloat16()
    mlp = models["overflowing"].transformer.h[0].mlp
    mlp.c_fc.bias.data[0], mlp.c_proj.weight.data[0] = 1e5, 0
    for name, model in models.items():
        model.save_pretrained(root / name)
        tiny.tokenizer().save_pretrained(root / name)
    return root


@pytest.fixture
def card(monkeypatch):
    """Both 16-bit dtypes are fast, and any model is worth a trial. It can set the free memory."""
    monkeypatch.setattr(choosing, "SMALL", 0)
    monkeypatch.setattr(precision, "MAX_ACTIVATIONS", 0.2)  # It lies between the models here.
    monkeypatch.setattr(choosing, "fast_dtypes", lambda _: [torch.bfloat16, torch.float16])

    def free(folder, bytes_per_weight):
        count = checkpoints.Checkpoint(str(folder), trust_remote_code=False).outline().parameters
        monkeypatch.setattr(choosing, "free_memory", lambda _: count * bytes_per_weight)

    return free


def assert_loads_again_alike(chosen, folder):
    again = hooks.load(folder, dtype=chosen.precision, device="cpu")
    ours, theirs = (x.read([Query(TEXT, EVERY)])[0] for x in (chosen, again))
    assert (again.precision, again.rounding) == (chosen.precision, {})
    assert torch.equal(ours.resid, theirs.resid) and torch.equal(ours.logprobs, theirs.logprobs)


@pytest.mark.parametrize(
    ("name", "free", "expected"),
    [
        ("benign", 100, "mixed-bfloat16"),
        ("offset", 100, "mixed-float16"),
        ("overflowing", 100, "float32"),
        ("overflowing", 3, "mixed-float32"),
        ("wide", 3, "mixed-bfloat16+16bit"),
    ],
)
def test_the_default_is_the_first_precision_that_is_accurate(folders, card, name, free, expected):
    card(folders / name, free)
    chosen = hooks.load(folders / name, device="cpu")
    assert chosen.precision == expected
    assert all(x.negligible == (tried == expected) for tried, x in chosen.rounding.items())
    assert (chosen.model.dtype.itemsize == 2) == (free == 3 or name == "benign")
    assert_loads_again_alike(chosen, folders / name)
    twin = hooks.untrained_twin(chosen, seed=0)()
    assert (twin.network.products, twin.dtype) == (chosen.network.products, chosen.dtype)


def test_a_16_bit_model_in_memory_computes_in_float32_if_it_must(folders, card):
    model = AutoModelForCausalLM.from_pretrained(folders / "offset", dtype=torch.bfloat16)
    given = {"tokenizer": tiny.tokenizer(), "trial": rounding.ANY_TEXT}
    chosen = hooks.load(model, **given)
    assert (chosen.precision, model.dtype) == ("mixed-float32", torch.bfloat16)
    assert not chosen.rounding["bfloat16"].negligible
    assert hooks.load(model, dtype="bfloat16", **given).precision == "bfloat16"


def test_right_probabilities_do_not_excuse_blurred_activations(folders, card):
    tried = hooks.load(folders / "offset", device="cpu").rounding["mixed-bfloat16"]
    assert tried.probability < 0.001 and tried.activations > 0.2


def test_errors_that_were_measured_to_change_results_are_not_negligible():
    assert not Rounding(probability=0.0003, activations=0.13).negligible
    assert not Rounding(probability=0.02, activations=0).negligible


def test_a_small_model_is_float32_without_a_trial(folders):
    loaded = hooks.load(folders / "benign", trial=lambda _: pytest.fail("It was tried."))
    assert (loaded.precision, loaded.rounding) == ("float32", {})


@pytest.mark.parametrize("dtype", ["auto", "bfloat16"])
def test_a_trial_never_holds_two_copies(folders, card, monkeypatch, dtype):
    load, loaded = checkpoints.Checkpoint.model, []

    def watched(*given):
        assert not any(earlier() for earlier in loaded)
        loaded.append(weakref.ref(model := load(*given)))
        return model

    monkeypatch.setattr(checkpoints.Checkpoint, "model", watched)
    gc.disable()
    try:
        name = "overflowing" if dtype == "auto" else "wide"
        hooks.load(folders / name, dtype=dtype, trial=rounding.ANY_TEXT)
    finally:
        gc.enable()
    assert len(loaded) == 2


@pytest.mark.parametrize("name", ["benign", "offset"])
def test_a_named_dtype_is_obeyed_and_its_error_includes_the_weights(folders, name):
    texts = [[np.append(TEXT[: 9 + i], [x, 7]) for x in (4, 5, 6)] for i in range(2)]
    contrasts = [[Query(text, (3, 4, 5)) for text in group] for group in texts]
    named = hooks.load(folders / name, dtype="bfloat16", trial=lambda _: contrasts)
    assert {x.dtype for x in named.model.parameters()} == {torch.bfloat16}

    def results(dtype):
        readings = hooks.load(folders / name, dtype=dtype).read([*contrasts[0], *contrasts[1]])
        states = np.array([x.resid.double() for x in readings]).reshape(2, 3, 2, 32)
        chances = np.array([x.logprobs.softmax(0) for x in readings])
        return chances, states - states.mean(1, keepdims=True)

    (ours, blurred), (exact, sharp) = results("bfloat16"), results("float32")
    shares = ((blurred - sharp) ** 2).sum((0, 1, 3)) / (sharp**2).sum((0, 1, 3))
    expected = np.median(np.abs(ours - exact).max(1)), shares.mean() ** 0.5
    assert named.rounding["bfloat16"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_error_of_4_bits_is_against_the_original_weights(tmp_path, family):
    sizes = {"intermediate_size": 64, "head_dim": 16} if family == "llama" else {}
    model = tiny.model(family, hidden_size=64, **sizes).bfloat16()
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    options = {"tokenizer": tiny.tokenizer(), "device": "cpu"}
    cut = hooks.load(tmp_path, dtype="bfloat16+4bit", trial=rounding.ANY_TEXT, **options)
    whole, contrasts = hooks.load(tmp_path, dtype="float32", **options), rounding.ANY_TEXT(cut)
    expected = rounding.Results.of(cut, contrasts).error(rounding.Results.of(whole, contrasts))
    assert cut.rounding["bfloat16+4bit"] == pytest.approx(expected, rel=1e-3)
    assert not expected.negligible


def test_offloaded_weights_take_mixed_arithmetic(folders):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0"], "cpu")
    places |= dict.fromkeys(["model.layers.1", "model.norm", "lm_head"], "disk")
    for dtype, same in (("mixed-float32", "float32"), ("mixed-float16", "mixed-float16")):
        offloaded = hooks.load(folders / "benign", dtype=dtype, device=places)
        whole = hooks.load(folders / "benign", dtype=same, device="cpu")
        ours, theirs = (x.read([Query(TEXT, EVERY)])[0] for x in (offloaded, whole))
        assert offloaded.plain_reason() is None
        assert distance(ours.resid, theirs.resid) < 1e-5
        assert distance(ours.logprobs, theirs.logprobs) < 1e-5


@pytest.mark.parametrize("name", ["mixed-4bit", "float32+16bit", "mixed-float16+4bit", "+", "int4"])
def test_names_that_mean_nothing_are_refused(name):
    with pytest.raises(InputError, match="Unknown dtype"):
        Precision.named(name, CPU)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_noisy_model_takes_the_tree_and_a_planted_fault_still_fails(dtype, monkeypatch):
    # So shallow a model never reaches the usual limit of bfloat16, as Pythia does.
    monkeypatch.setitem(tolerance.TOLERANCE, torch.bfloat16, 2e-4)
    model = with_huge_scores(size=400.0).to(dtype)
    result = study.check(model, tokenizer=tiny.tokenizer(), game=Game(max_rounds=2))
    assert (result["ok"], result["path"]) == (True, "tree")
    assert max(row["error"] or 0 for row in result["checks"]) > 2e-4
    assert ("in float32" in result["checks"][0]["finding"]) == (dtype != torch.float32)

    right = attention.Step._weights
    monkeypatch.setattr(attention.Step, "_weights", lambda *given: 0.97 * right(*given))
    assert "the tree differs" in hooks.load(model, tiny.tokenizer()).plain_reason()


@pytest.mark.hub
def test_pythia_takes_the_tree_and_gets_no_16_bit_products():
    result = study.check("EleutherAI/pythia-160m", game=Game(max_rounds=2), device="cpu")
    assert (result["ok"], result["path"], result["dtype"]) == (True, "tree", "float32")


def test_the_tightest_device_sets_the_room(monkeypatch):
    loaded = hooks.load(tiny.model(num_hidden_layers=4), tiny.tokenizer())
    first, second = torch.device("cuda:0"), torch.device("cuda:1")
    loaded.network.devices = [first, second, second, second]
    size = loaded.verdict.bytes_per_token
    for free, tokens in (({first: 9000, second: 150}, 100), ({first: 10, second: 9000}, 20)):
        monkeypatch.setattr(engine, "free_memory", lambda x, free=free: free[x] * size)
        assert loaded.live_tokens() == tokens
