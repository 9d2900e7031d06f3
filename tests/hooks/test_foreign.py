"""A user's own hooks and wrappers give what plain transformers gives, or are refused by name."""

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks import Query

TEXTS = [np.arange(3, 63), np.append(np.arange(3, 13), np.arange(100, 145))]
VECTOR = torch.linspace(-1, 1, 32)


def adding(at, size=1.0):
    def hook(_module, _inputs, output):
        output[:, at] += size * VECTOR.to(output)

    return hook


def before_block(_module, inputs):
    return inputs[0] + (torch.arange(inputs[0].shape[1]) == 40)[:, None] * VECTOR


def prompts_only(_module, _inputs, output):
    return output + VECTOR * (output.shape[1] > 1)


def assert_plain_results(engine):
    for text, reading in zip(TEXTS, engine.read([Query(text) for text in TEXTS]), strict=True):
        assert distance(reading.resid, plain_pass(engine.model, text)[0][:, -1]) < 1e-5


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize(
    "hook", [adding(-1), adding(np.s_[5:6]), adding(np.s_[50:51]), before_block, prompts_only]
)
def test_a_hook_that_knows_positions_takes_the_plain_path(hook, early):
    model = tiny.model()
    engine = None if early else hooks.load(model, tiny.tokenizer())
    block = model.model.layers[0]
    register = (
        block.register_forward_pre_hook if hook is before_block else block.register_forward_hook
    )
    with register(hook):
        engine = engine or hooks.load(model, tiny.tokenizer())
        assert engine.plain_reason(60)
        assert_plain_results(engine)
    assert early or engine.plain_reason(60) is None


def test_a_small_vector_is_found_in_bfloat16_too():
    engine = hooks.load(tiny.model().bfloat16(), tiny.tokenizer())
    engine.model.model.layers[0].register_forward_hook(adding(np.s_[50:51], size=0.1))
    assert "on model.layers.0, depends on the tokens' positions" in engine.plain_reason(60)


def test_hooks_that_watch_or_treat_all_tokens_alike_keep_the_tree():
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    first, second = engine.model.model.layers
    first.register_forward_hook(adding(np.s_[:]))
    first.mlp.register_forward_hook(lambda _m, _i, x: x - (x @ VECTOR)[..., None] * VECTOR / 9)
    second.register_forward_pre_hook(lambda _m, args, kwargs: None, with_kwargs=True)
    assert engine.plain_reason(60) is None
    assert_plain_results(engine)


def test_a_reader_that_is_older_than_the_hook_refuses():
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    reader = engine.reader(longest=60)
    engine.model.model.layers[0].register_forward_hook(adding(-1))
    with pytest.raises(InputError, match="depends on the tokens' positions"):
        reader.read([Query(TEXTS[0])])


class Steered(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def forward(self, *inputs, **options):
        return self.block(*inputs, **options) + VECTOR


def test_a_wrapped_block_is_named():
    model = tiny.model(num_hidden_layers=3)
    engine = hooks.load(model, tiny.tokenizer())
    model.model.layers[1] = Steered(model.model.layers[1])
    with pytest.raises(InputError, match=r"model\.layers\.1 \(Steered\) was put in"):
        engine.read([Query(TEXTS[0])])
    with pytest.raises(InputError, match="Block 1 is wrapped in Steered"):
        hooks.load(model, tiny.tokenizer())
