"""`check`, and TransformerLens both ways."""

import json

import numpy as np
import pytest
import tiny
import torch
from command_line import command
from tiny import distance

from beliefprobe import probes, study
from beliefprobe.hooks import profiles
from beliefprobe.hooks.tree import attention
from beliefprobe.tasks import Game


def failed(result):
    return {row["name"] for row in result["checks"] if not row["ok"]}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["gpt2", "gpt_oss", "gemma3", "falcon", "qwen3_5", "mamba"])
def test_a_sound_model_passes_on_either_path(family, dtype, device):
    model = tiny.model(family).to(device, dtype)
    result = study.check(model, tokenizer=tiny.tokenizer(), game=Game(max_rounds=2))
    names = {row["name"] for row in result["checks"]}
    assert (result["ok"], failed(result)) == (True, set())
    assert result["path"] == ("tree" if family in tiny.ON_THE_TREE else "plain")
    assert ("attention" in names) == (family != "mamba")
    assert ("layers" in names) == (family in ("mamba", "qwen3_5"))
    assert 0 < result["noise"]["most"] < (1e-4 if dtype == torch.float32 else 1)


def test_wrong_attention_sums_fail_with_status_1(model_folder, monkeypatch):
    words = ["check", model_folder, "--dtype", "float32", "--setting", "max_rounds=3"]
    assert command(*words).exit_code == 0
    right = profiles.received
    monkeypatch.setattr(profiles, "received", lambda *given: np.roll(right(*given), 1, -1))
    result = command(*words, "--json")
    assert (result.exit_code, failed(json.loads(result.stdout))) == (1, {"attention"})


def test_a_fault_that_the_check_at_load_misses_is_found(model_folder, monkeypatch):
    def wrong_for_single_queries(step, scores, *rest):
        return right(step, scores * (1 + (scores.shape[2] == 1 and scores.shape[3] > 32)), *rest)

    right = attention.Step._weights
    monkeypatch.setattr(attention.Step, "_weights", wrong_for_single_queries)
    assert "generation" in failed(study.check(model_folder, dtype="float32", game=tiny.SHORT))


@pytest.mark.parametrize(
    ("template", "fault"),
    [("{{ bos_token }}" + tiny.CHAT, "template"), ("{{ messages[-1].content }}", "game")],
)
def test_a_bad_template_fails(template, fault):
    result = study.check(tiny.model(), tokenizer=tiny.tokenizer(template=template), game=tiny.SHORT)
    assert (result["ok"], failed(result)) == (False, {fault})


def assert_equals_transformer_lens(run, **loading):
    bridge, tokens, positions = study.to_lens(run, 1, **loading)
    with torch.no_grad():
        _, cache = bridge.run_with_cache(tokens)
    rounds = run.history.rounds[1]
    assert positions.site.tolist() == ["decision", "outcome"] * rounds + ["answer"]
    for hook in ("hook_resid_post", "hook_attn_out", "hook_mlp_out", "attn.hook_z"):
        theirs = probes.from_cache(cache, positions.position, hook=hook)
        for row, state in zip(positions.itertuples(), theirs, strict=True):
            [at] = run.readouts(row.site).query(f"game == 1 and round == {row.round}").index
            ours = np.array([x[at].ravel() for x in run.layers(row.site, hook=hook)])
            assert distance(ours, state) < 1e-4


def play(model, out, **options):
    options |= {"games": 2, "game": Game(max_rounds=2), "hooks": ["attn_out", "mlp_out", "z"]}
    return study.Run.open(study.play(model, out, dtype="float32", **options)["run"])


@pytest.mark.hub
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_models_equal_transformer_lens_at_the_same_hook_names(name, tmp_path):
    assert_equals_transformer_lens(play(name, tmp_path))


def test_a_model_in_memory_is_bridged_as_a_copy(tmp_path):
    given = {"model": tiny.model(), "tokenizer": tiny.tokenizer()}
    kinds = list(map(type, given["model"].modules()))
    assert_equals_transformer_lens(play(out=tmp_path, **given), **given)
    assert list(map(type, given["model"].modules())) == kinds


def test_a_thoughts_stages_are_labelled(model_folder, tmp_path):
    run = play(model_folder, tmp_path, reasoning={"mode": "steps", "budget": 5, "stages": 1})
    bridge, tokens, positions = study.to_lens(run, 0)
    stages = positions.query("site == 'trace'")
    theirs = probes.from_cache(bridge.run_with_cache(tokens)[1], stages.position)
    ours = [[layer[1] for layer in run.stage("answer", stage)] for stage in (0, 1)]
    assert positions.site.tolist() == ["outcome", "outcome", "trace", "trace", "answer"]
    assert distance(np.array(ours), theirs) < 1e-4


def test_a_cache_feeds_a_sweep():
    states = torch.randn(3, 80, 5, 6, generator=torch.manual_seed(0))  # (layer, text, pos, d_model)
    cache = {f"blocks.{i}.hook_resid_post": x for i, x in enumerate(states)}
    at = np.arange(80) % 5
    swept = probes.sweep(
        probes.from_cache(cache, at), states[1, range(80), at, 0], groups=range(80)
    )
    assert (swept.r2 > 0.9).tolist() == [False, True, False]
    assert torch.equal(probes.from_cache(cache, [4, -1], texts=2)[1], states[:, 2, 4])
    with pytest.raises(ValueError, match="80 texts of 5 tokens"):
        probes.from_cache(cache, [1, 2])
    with pytest.raises(ValueError, match="from layer 0 on"):
        probes.from_cache(cache, 0, hook="z")


def test_an_organism_passes(organism):
    assert failed(study.check(organism["model"])) == set()
