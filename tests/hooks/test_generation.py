import numpy as np
import pytest
import tiny
import torch
from scipy.stats import chisquare
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks import Query
from beliefprobe.hooks.generation import Draw

PROMPTS = [np.arange(3, 3 + n) for n in (20, 5, 33, 20, 9)]


@pytest.mark.hub
def test_a_real_models_greedy_text_equals_generates():
    engine = hooks.load("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
    dialogue, questions = hooks.Dialogue(engine.tokenizer), ["Is ice cold?", "Name three rivers."]
    prompts = [dialogue.encode(dialogue.invite([x]))[0] for x in questions]
    for prompt, ours in zip(prompts, engine.generate(prompts, max_tokens=24), strict=True):
        ids = torch.as_tensor(prompt, device=engine.device)[None]
        theirs = engine.model.generate(ids, max_new_tokens=24, do_sample=False)
        assert ours.tokens == theirs[0, len(prompt) :].tolist()


@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_samples_do_not_depend_on_how_many_are_written_at_once(family, device):
    engine, texts = hooks.load(tiny.model(family).to(device), tiny.tokenizer()), []
    for engine.limits.writers in (1, 2, 64):
        written = engine.generate(PROMPTS, max_tokens=30, temperature=1, stops=range(30), seed=3)
        texts.append([one.tokens for one in written])
    assert texts[0] == texts[1] == texts[2]
    assert texts[0][0] != texts[0][3]
    assert {one.stopped for one in written} == {True, False}
    for one in written:
        assert min(one.tokens[:-1], default=99) >= 30
        assert one.stopped == (one.tokens[-1] < 30)
        assert one.stopped or len(one.tokens) == 30


@pytest.mark.parametrize("temperature", [0.05, 0.7, 1, 2])
def test_draws_follow_the_tempered_distribution(temperature):
    rng = np.random.default_rng(0)
    logprobs = (temperature * torch.tensor(rng.normal(size=8)).float()).log_softmax(0)
    drawn = Draw(temperature)(logprobs[None], torch.tensor(rng.random((1, 20_000))).float())
    expected = (logprobs.double() / temperature).softmax(0) * 20_000
    assert chisquare(np.bincount(drawn[0], minlength=8), expected).pvalue > 0.01


@pytest.mark.parametrize("family", ["llama", *tiny.ON_THE_PLAIN_PATH])
def test_each_new_token_is_run_once(family):
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    engine.generate(PROMPTS[:1], max_tokens=3, stops=())
    before = engine.network.tokens_computed
    engine.generate(PROMPTS[:1], max_tokens=50, stops=())
    prompts = 2 if engine.plain_reason() else 1
    assert engine.network.tokens_computed - before == prompts * 20 + 49


@pytest.mark.parametrize("family", ["qwen3_5", "lfm2", "mamba", "jamba"])
def test_a_recurrent_state_does_not_leak_between_branches(family):
    """Turn by turn equals one pass, and branch A, B, then A again gives A twice."""
    engine = hooks.load(tiny.model(family), tiny.tokenizer())
    reader = engine.reader(longest=99)

    def step(tokens, after):
        return reader.read([Query(tokens, after=after.context, reduce=Draw(), luck=(0.5,))])[0]

    trunk = step([9], reader.read([Query(PROMPTS[0])])[0])
    for tokens in ([5], [6], [5], [5, 7, 8]):
        expected = plain_pass(engine.model, [*PROMPTS[0], 9, *tokens])[0][:, -1]
        assert distance(step(tokens, trunk).resid, expected) < 1e-4


def test_longrope_generates_without_a_stale_cache():
    engine = hooks.load(tiny.model("phi3", **tiny.LONGROPE), tiny.tokenizer())
    [written] = engine.generate([np.arange(3, 28)], max_tokens=14, stops=(), capture=True)
    resid = plain_pass(engine.model, [*range(3, 28), *written.tokens[:-1]])[0]
    assert distance(written.points["resid_post"][-1], resid[:, -1]) < 1e-4


def test_without_capture_no_state_is_kept_but_nan_still_names_its_layer():
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    assert engine.generate(PROMPTS[:1], max_tokens=3)[0].points == {}
    engine.model.model.layers[1].mlp.down_proj.weight.data[0, 0] = torch.nan
    with pytest.raises(FloatingPointError, match="Layer 1"):
        engine.generate(PROMPTS, max_tokens=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 0}, "at least 1"),
        ({"max_tokens": 5, "temperature": -1}, "at least 0"),
        ({"max_tokens": 2048}, "context holds 2048"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hooks.load(tiny.model(), tiny.tokenizer()).generate(PROMPTS, **options)
