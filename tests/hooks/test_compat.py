"""Each private name of torch and transformers is taken away or broken, and the numbers stay."""

import re
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.hooks import Query, compat, standins
from beliefprobe.hooks.loading.identity import weights_digest

TEXT = np.arange(5, 25)


@pytest.fixture
def hide(monkeypatch):
    """Hides a name from us alone, as its library still needs it. The test must ask for it."""
    real, hidden, asked = compat._private, set(), set()

    def private(owner, name):
        asked.add(name)
        return None if name in hidden else real(owner, name)

    monkeypatch.setattr(compat, "_private", private)
    yield hidden.add
    assert hidden <= asked


def assert_writes_as_transformers(engine, limit=1e-5):
    """Over more passes than a tree takes to start on copies of the weights."""
    [written] = engine.generate([TEXT], max_tokens=6, stops=(), capture=True)
    expected = plain_pass(engine.model, [*TEXT, *written.tokens[:-1]])[0][:, -6:]
    assert distance(written.points["resid_post"].transpose(0, 1), expected) < limit


def test_no_other_file_uses_a_private_name():
    private = re.compile(
        r"torch\.ops|(?<!self)(?<!tree)\._(?!_|asdict|replace|open\()\w+|attr\(.*, \"_[a-z]"
        r"|^from (torch|transformers)\S*(\._| import (.*, )?_)"
        r"|^from transformers\.(?!utils import logging)"
    )
    source = Path(compat.__file__)
    assert private.search(source.read_text())
    for path in set(source.parent.rglob("*.py")) - {source}:
        assert not list(filter(private.search, path.read_text().splitlines())), path


def test_a_module_that_is_gone_is_no_error():
    assert compat._private("transformers.no_such_module", "name") is None


def gone(*_):
    raise AttributeError("no such operator")


def failing(*_):
    raise RuntimeError("could not create a primitive")


@pytest.fixture
def onednn(monkeypatch):
    """oneDNN multiplies even tiny matrices, on any CPU. It can replace an operator."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("This torch has no oneDNN.")
    monkeypatch.setattr(standins, "_MIN_FLOAT32", 0)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")

    def replace(name, operator):
        calls = []

        def counted(*given):
            calls.append(given)
            return operator(*given)

        counted.default = counted
        monkeypatch.setattr(torch.ops.mkldnn, name, counted)
        return calls

    return replace


@pytest.mark.parametrize("broken", [gone, failing])
@pytest.mark.parametrize(
    ("name", "dtype", "limit"),
    [
        ("_linear_pointwise", torch.float32, 1e-5),
        ("_reorder_linear_weight", torch.float32, 1e-5),
        ("_is_mkldnn_bf16_supported", torch.bfloat16, 0.05),
    ],
)
def test_without_an_operator_the_plain_product_is_used(onednn, name, dtype, limit, broken):
    calls = onednn(name, broken)
    engine = hooks.load(tiny.model("gpt2").to(dtype), tiny.tokenizer())
    assert engine.plain_reason() is None
    assert_writes_as_transformers(engine, limit)
    assert calls


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("name", ["_linear_pointwise", "_reorder_linear_weight"])
def test_an_operator_that_is_slightly_wrong_is_not_trusted(onednn, name, family):
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    assert standins.laid_out(engine.model, torch.float32)
    right = getattr(torch.ops.mkldnn, name)
    onednn(name, lambda first, *rest: right(1.001 * first, *rest))
    assert_writes_as_transformers(engine)


@pytest.mark.parametrize(
    ("name", "register"),
    [
        ("_forward_hooks", lambda block: block.register_forward_hook),
        ("_forward_pre_hooks", lambda block: block.register_forward_pre_hook),
        ("_global_forward_hooks", lambda _: torch.nn.modules.module.register_module_forward_hook),
        (
            "_global_forward_pre_hooks",
            lambda _: torch.nn.modules.module.register_module_forward_pre_hook,
        ),
    ],
)
def test_a_users_hook_is_found_without_the_name_of_its_table(hide, name, register):
    hide(name)
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    block = engine.network.blocks[0]

    def last_token(module, inputs, *output):
        if module is block:
            (output or inputs)[0][:, -1] += 1

    with register(block)(last_token):
        assert "depends on the tokens' positions" in engine.plain_reason(30)
    assert engine.plain_reason(30) is None


def test_without_the_attention_setting_loading_stops_with_the_fix(hide):
    hide("_attn_implementation")
    with pytest.raises(ImportError, match="Install the version"):
        hooks.load(tiny.model(), tiny.tokenizer())


@pytest.mark.parametrize("family", ["mamba", "jamba", "qwen3_5"])
def test_recurrent_layers_are_found_without_their_flag(hide, family):
    hide("_is_stateful")
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    assert engine.plain_reason() not in (None, "it has recurrent layers")


@pytest.mark.parametrize("family", ["gptj", "mamba"])
def test_the_plain_path_keeps_its_cache_without_the_list_of_names(hide, family):
    hide("ALL_CACHE_NAMES")
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    assert_writes_as_transformers(engine, 1e-4)
    before = engine.network.tokens_computed
    engine.generate([TEXT], max_tokens=6, stops=())
    assert engine.network.tokens_computed - before < 3 * len(TEXT)


def test_gpt2_keeps_its_own_activation_if_that_is_not_recognised(hide):
    model = tiny.model("gpt2")
    activation = model.transformer.h[0].mlp.act
    assert activation in standins.fused(model, torch.float32)
    hide("NewGELUActivation")
    assert activation not in standins.fused(model, torch.float32)
    assert_writes_as_transformers(hooks.load(model, tiny.tokenizer()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_untrained_twin_is_the_same_without_its_builder(hide, dtype):
    make = hooks.untrained_twin(hooks.load(tiny.model().to(dtype), tiny.tokenizer()), seed=0)
    usual = make()
    hide("_from_config")
    other = make()
    assert weights_digest(other.model) == weights_digest(usual.model)
    assert torch.equal(*(x.read([Query(TEXT)])[0].resid for x in (usual, other)))
    assert torch.get_default_dtype() == torch.float32
