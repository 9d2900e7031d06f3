import gc
import re

import numpy as np
import pytest
import tiny
import torch
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.hooks import Query
from beliefprobe.hooks.tree import attention


@pytest.fixture
def engine():
    return hooks.load(tiny.model(), tiny.tokenizer())


def computed(engine, reader, queries):
    before = engine.network.tokens_computed
    readings = reader.read(queries)
    return engine.network.tokens_computed - before, readings


def test_no_token_is_computed_twice(engine):
    tree, trunk = engine.reader(longest=99), list(range(10, 40))
    texts = [trunk[:7], [*trunk, 1, 2, 3], [*trunk, 1, 2, 4], [*trunk, 5], [*trunk, 5]]
    count, held = computed(engine, tree, [Query(text) for text in texts])
    assert count == len(tree) == 30 + 3 + 1 + 1
    assert computed(engine, tree, [Query(texts[1]), Query([6, 7], after=held[3].context)])[0] == 2


def test_a_token_that_was_passed_unread_is_read_alone(engine):
    tree, text = engine.reader(longest=99), np.arange(10, 40)
    held = tree.read([Query(text)])
    count, [middle, last] = computed(engine, tree, [Query(text[:9], (4,)), Query(text, (4,))])
    resid, logprobs, _ = plain_pass(engine.model, text)
    assert count == 2
    assert distance(middle.resid, resid[:, 8]) < 1e-5
    assert distance(last.resid, held[0].resid) < 1e-5
    assert float(middle.logprobs) == pytest.approx(float(logprobs[8, 4]), rel=1e-5)


def test_dropped_branches_give_their_slots_to_new_ones(engine):
    tree, rng = engine.reader(longest=99), np.random.default_rng(0)
    [root] = tree.read([Query(np.arange(20))])
    for _ in range(50):
        text = rng.integers(tiny.VOCABULARY, size=60)
        resid = tree.read([Query(text, after=root.context)])[0].resid
        assert len(tree) == 80
    assert distance(resid, plain_pass(engine.model, [*range(20), *text])[0][:, -1]) < 1e-5
    assert resid.untyped_storage().nbytes() == resid.nbytes


def test_editing_a_reading_does_not_reach_the_tree(engine):
    tree = engine.reader(longest=9)
    [first] = tree.read([Query([1, 2], [3, 4])])
    expected = first.resid.clone()
    with torch.inference_mode():
        first.resid.zero_()
    assert torch.equal(tree.read([Query([1, 2], [3, 4])])[0].resid, expected)


def test_the_last_layer_is_read_before_the_final_norm(engine):
    [reading] = engine.read([Query(np.arange(12))])
    states = engine.model(torch.arange(12)[None], output_hidden_states=True).hidden_states
    assert distance(reading.resid[0], states[1][0, -1].detach()) < 1e-5
    assert (
        distance(engine.model.model.norm(reading.resid[-1]).detach(), states[-1][0, -1].detach())
        < 1e-5
    )


def test_packs_shrink_when_memory_runs_out(engine):
    def refuse_large(_module, inputs):
        if inputs[0].shape[1] > 300:
            raise torch.OutOfMemoryError

    texts = np.random.default_rng(0).integers(tiny.VOCABULARY, size=(9, 100))
    with engine.model.model.layers[1].register_forward_pre_hook(refuse_large):
        readings = engine.read([Query(text) for text in texts])
    for text, reading in zip(texts, readings, strict=True):
        assert distance(reading.resid, plain_pass(engine.model, text)[0][:, -1]) < 1e-5


def test_an_interrupt_leaves_model_and_tree_usable(engine):
    def interrupt(*_):
        raise KeyboardInterrupt

    model, tree = engine.model.train(), engine.reader(longest=99)
    users = model.model.layers[1].register_forward_hook(interrupt)

    def hook_counts():
        return [len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules()]

    before = hook_counts()
    with pytest.raises(KeyboardInterrupt):
        tree.read([Query(np.arange(9))])
    assert hook_counts() == before
    assert model.config._attn_implementation == "eager"
    assert model.training
    users.remove()
    [reading] = tree.read([Query(np.arange(9))])
    assert distance(reading.resid, plain_pass(model.eval(), np.arange(9))[0][:, -1]) < 1e-5


def test_nan_stops_the_read_and_names_its_layer(engine):
    engine.model.model.layers[1].mlp.down_proj.weight.data[0, 0] = torch.nan
    with pytest.raises(FloatingPointError, match="Layer 1"):
        engine.read([Query([1, 2, 3])])


def test_bfloat16_models_get_float32_logits(device):
    model = tiny.model("gpt2").to(device, torch.bfloat16)
    model.lm_head.bias = torch.nn.Parameter(model.lm_head.weight.new_full([tiny.VOCABULARY], 200))
    engine = hooks.load(model, tiny.tokenizer())
    [reading] = engine.read([Query(np.arange(20), (3, 4, 5))])
    final = model.transformer.ln_f(reading.resid[-1].to(device))
    exact = (model.lm_head.weight[3:6].float() @ final.float()).detach().cpu()
    # At 200, bfloat16 logits would move in steps of 1.
    np.testing.assert_allclose(reading.logprobs.diff(), exact.diff(), atol=1e-3)


def test_logprobs_score_whole_strings(engine):
    def whole(text):
        ids = engine.tokenizer.encode(text)
        return float(plain_pass(engine.model, ids)[1][range(len(ids) - 1), ids[1:]].sum())

    # The last ending merges with the context's final tokens.
    context, endings = "Which button is bias", [" red", " red last night", "", "ed?"]
    expected = [whole(context + ending) - whole(context) for ending in endings]
    np.testing.assert_allclose(engine.logprobs(context, endings), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (Query([]), "at least one token"),
        (Query([tiny.VOCABULARY]), "must lie in"),
        (Query([1], (-1,)), "must lie in"),
        (Query([1, 2], spans=np.array([0, 2])), "one span"),
        (Query([1] * 3000), "context holds 2048"),
    ],
)
def test_bad_queries_are_refused(engine, query, message):
    with pytest.raises(ValueError, match=message):
        engine.read([query], n_spans=2)


def test_a_context_of_another_tree_is_refused(engine):
    [stranger], tree = engine.read([Query([4, 5, 6])]), engine.reader(longest=99)
    with pytest.raises(ValueError, match="reader that made it"):
        tree.read([Query([7], after=stranger.context)])


def test_a_text_that_its_owner_edits_in_place_is_a_new_text(engine):
    tree, text = engine.reader(longest=99), np.arange(10, 40)
    held = tree.read([Query(text)])
    text[5] = 3
    [edited] = tree.read([Query(text)])
    assert distance(edited.resid, plain_pass(engine.model, text)[0][:, -1]) < 1e-5
    assert held[0].context.tokens[5] == 15


def test_a_later_token_leaves_earlier_states_alone(engine):
    text, other = np.arange(10, 30), np.append(np.arange(10, 29), 3)
    one, two = (engine.read([Query(x), Query(x[:-1])]) for x in (text, other))
    assert torch.equal(one[1].resid, two[1].resid)
    assert not torch.equal(one[0].resid, two[0].resid)


def test_memory_is_flat_over_many_batches(engine):
    def held():
        gc.collect()
        stores = (x.untyped_storage() for x in gc.get_objects() if type(x) is torch.Tensor)
        return sum({store.data_ptr(): store.nbytes() for store in stores}.values())

    tree, rng, kept = engine.reader(longest=99, n_spans=1), np.random.default_rng(0), []
    for batch in range(55):
        texts = rng.integers(tiny.VOCABULARY, size=(8, 60))
        kept.append(tree.read([Query(text, (1, 2)) for text in texts])[0].resid)
        if batch == 4:
            before = held()
    assert held() - before <= 50 * kept[0].nbytes


def test_transformers_gives_our_attentions_name_no_meaning():
    assert not re.search("sdpa|flash|flex|paged|eager|/", attention.NAME)
