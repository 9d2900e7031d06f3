import json
import re
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
import torch
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from transformers import AutoModel, AutoModelForCausalLM, BertConfig, BertLMHeadModel, T5Config

from beliefprobe import hooks, study
from beliefprobe.errors import InputError
from beliefprobe.hooks import Query
from beliefprobe.hooks.loading import checkpoints
from beliefprobe.hooks.loading.identity import weights_digest


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_that_mixes_packed_branches_takes_the_plain_path(dtype):
    model = tiny.model().to(dtype)
    assert hooks.load(model, tiny.tokenizer()).plain_reason() is None

    def leak(_module, inputs, output):  # What a convolution beside the attention would do.
        return output + torch.nn.functional.pad(inputs[0], (0, 0, 1, -1))

    model.model.layers[0].mlp.register_forward_hook(leak)
    engine = hooks.load(model, tiny.tokenizer())
    assert "differs from plain transformers" in engine.plain_reason()
    # In 16 bits, eager attention rounds its scores, and we do not.
    texts, limit = [[1, 2, 3, 4], [1, 2, 9]], max(1e-5, 2 * torch.finfo(dtype).eps)
    for text, reading in zip(texts, engine.read([Query(text) for text in texts]), strict=True):
        assert tiny.distance(reading.resid, tiny.plain_pass(model, text)[0][:, -1]) < limit


def test_an_unknown_attention_argument_means_the_plain_path():
    model = tiny.model()
    model.model.layers[0].self_attn.register_forward_pre_hook(
        lambda _module, args, kwargs: (args, kwargs | {"temperature": 2.0}), with_kwargs=True
    )
    assert "'temperature'" in hooks.load(model, tiny.tokenizer()).plain_reason()


@pytest.mark.parametrize(
    ("cause", "message"),
    [(GatedRepoError, "is gated"), (RepositoryNotFoundError, "neither a folder")],
)
def test_hub_refusals_get_one_message(monkeypatch, cause, message):
    def refuse(*_, **__):
        raise OSError("transformers' long text") from cause("refused", response=Mock())

    monkeypatch.setattr(checkpoints, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=message):
        hooks.load("some/model")


@pytest.mark.hub
def test_a_hub_models_revision_is_known():
    revision = hooks.load("openai-community/gpt2").revision
    assert re.fullmatch("[0-9a-f]{40}", revision)
    assert hooks.load(f"openai-community/gpt2@{revision}").revision == revision


def test_every_file_is_asked_for_at_the_pinned_revision(model_folder, tmp_path, monkeypatch):
    """A hub's cache, offline: `main` has moved on from the commit that the run was played with."""
    cache, old, new = tmp_path / "models--some--model", "a" * 40, "b" * 40
    shutil.copytree(model_folder, cache / "snapshots" / old)
    tiny.saved(cache / "snapshots" / new, seed=1)
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text(old)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    study.play("some/model", tmp_path / "run", games=2, game=tiny.SHORT, dtype="float32")
    (cache / "refs" / "main").write_text(new)

    played = weights_digest(hooks.load(model_folder, dtype="float32").model)
    assert weights_digest(hooks.load("some/model", dtype="float32").model) != played
    assert weights_digest(hooks.load(f"some/model@{old}", dtype="float32").model) == played
    assert study.controls(tmp_path / "run", only=["flips"])["tokens"] > 0


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="neither a folder"):
        hooks.load(tmp_path / "absent")


@pytest.mark.parametrize("config", [T5Config(), BertConfig(architectures=["BertForMaskedLM"])])
def test_other_kinds_of_model_are_refused_by_their_config(tmp_path, config):
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not a causal language model"):
        hooks.load(tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_bidirectional_model_is_refused_by_its_behaviour(dtype):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = BertLMHeadModel(BertConfig(vocab_size=tiny.VOCABULARY, **sizes)).to(dtype)
    with pytest.raises(InputError, match="attend to later ones"):
        hooks.load(model, tiny.tokenizer())


def test_a_checkpoint_without_its_head_is_refused(tmp_path):
    AutoModel.from_config(tiny.model().config).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no weights for lm_head"):
        hooks.load(tmp_path)


def test_remote_code_does_not_run_unasked(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "custom")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="--trust-remote-code"):
        hooks.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "tpu"}, "no device 'tpu'"), ({"dtype": "int4"}, "Unknown dtype")],
)
def test_unknown_devices_and_dtypes_are_refused(model_folder, options, message):
    with pytest.raises(InputError, match=message):
        hooks.load(model_folder, **options)


def test_a_model_in_memory_is_never_converted():
    with pytest.raises(InputError, match="used as it is"):
        hooks.load(tiny.model(), tiny.tokenizer(), dtype="bfloat16")


def test_the_automatic_choice_runs_on_the_tree(model_folder, device):
    engine = hooks.load(model_folder, device=device)
    assert (engine.device.type, engine.plain_reason()) == (device, None)
    np.testing.assert_allclose(engine.attention_received(range(50)).sum(-1), 50, rtol=0.01)


TEXT = np.arange(3, 33)


def assert_reads_as(engine, model, limit=1e-4):
    [reading] = engine.read([Query(TEXT, range(tiny.VOCABULARY))])
    with torch.no_grad():
        theirs = model(torch.as_tensor(TEXT)[None], output_hidden_states=True)
    assert tiny.distance(reading.resid[0], theirs.hidden_states[1][0, -1]) < limit
    assert tiny.distance(reading.logprobs, theirs.logits[0, -1].float().log_softmax(0)) < limit


def adapted(model_folder, **settings):
    config = LoraConfig(target_modules=["q_proj", "lm_head"], init_lora_weights=False, **settings)
    return get_peft_model(AutoModelForCausalLM.from_pretrained(model_folder), config).eval()


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_an_adapter_acts_from_its_folder_and_from_memory(model_folder, tmp_path):
    adapted(model_folder).save_pretrained(tmp_path, save_embedding_layers=False)
    theirs = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model_folder), tmp_path)
    base = hooks.load(model_folder, dtype="float32")
    for engine in (hooks.load(tmp_path, dtype="float32"), hooks.load(theirs, tiny.tokenizer())):
        assert engine.plain_reason() is None
        assert weights_digest(engine.model) != weights_digest(base.model)
        assert_reads_as(engine, theirs)
        assert hooks.untrained_twin(engine, seed=0)().sample.resid.shape == (2, 32)
    with pytest.raises(AssertionError):
        assert_reads_as(base, theirs)


def test_an_adapter_for_another_model_is_refused(model_folder, tmp_path):
    adapted(tiny.saved(tmp_path / "deep", num_hidden_layers=3)).save_pretrained(tmp_path / "lora")
    settings = tmp_path / "lora" / "adapter_config.json"
    settings.write_text(settings.read_text().replace(str(tmp_path / "deep"), str(model_folder)))
    with pytest.raises(InputError, match=r"does not fit .* as at .*layers\.2"):
        hooks.load(tmp_path / "lora")


def test_a_model_that_our_hooks_would_misread_is_stopped_at_load():
    shifted = get_peft_model(
        tiny.model(), PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    )
    with pytest.raises(InputError, match="adds tokens of its own"):
        hooks.load(shifted, tiny.tokenizer())
    model = tiny.model()  # Its head is not the plain product that it seems to be.
    model.lm_head.forward = lambda x: 2 * x @ model.lm_head.weight.T
    with pytest.raises(InputError, match="cannot be read: under hooks, its logits differ"):
        hooks.load(model, tiny.tokenizer())


@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_weights_give_what_transformers_gives(tmp_path, bits, device):
    folder = tiny.saved(tmp_path / "model", hidden_size=64, intermediate_size=64, head_dim=16)
    engine = hooks.load(folder, dtype=f"bfloat16+{bits}bit", device=device)
    assert str(bits) in type(engine.network.blocks[0].mlp.up_proj).__name__
    assert (engine.precision, engine.plain_reason()) == (f"bfloat16+{bits}bit", None)
    assert_reads_as(engine, engine.model, limit=0.05)

    options = {"games": 2, "game": tiny.SHORT, "device": device}
    study.play(folder, tmp_path / "run", dtype=engine.precision, **options)
    assert study.controls(tmp_path / "run", only=["flips", "untrained"], device=device)["tokens"]
    with pytest.raises(FileExistsError, match=f"dtype is bfloat16.{bits}bit, not bfloat16"):
        study.play(folder, tmp_path / "run", dtype="bfloat16", **options)


def test_a_device_map_with_offload_is_the_same_model(model_folder, tmp_path, device):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm"], device)
    places |= {"model.layers.0": "cpu", "model.layers.1": "disk", "lm_head": "disk"}
    (tmp_path / "map.json").write_text(json.dumps(places))
    whole = hooks.load(model_folder, dtype="float32", device="cpu")
    for where in (str(tmp_path / "map.json"), "balanced"):
        engine = hooks.load(model_folder, dtype="float32", device=where)
        assert engine.network.head.weight.is_meta == (where != "balanced")
        assert (weights_digest(engine.model), engine.plain_reason()) == (
            weights_digest(whole.model),
            None,
        )
        assert_reads_as(engine, whole.model)


def test_rounding_that_reroutes_tokens_is_no_reason_for_the_plain_path():
    sizes = {"num_hidden_layers": 8, "layer_types": ["full_attention"] * 8, "num_local_experts": 32}
    model = tiny.model("gpt_oss", **sizes).to(torch.bfloat16)
    assert hooks.load(model, tiny.tokenizer()).plain_reason() is None


def test_a_fault_that_shows_only_in_long_texts_ends_on_the_plain_path(tmp_path):
    def by_index(
        _module, _inputs, output
    ):  # It takes a token's place in the pack for its position.
        return output * (torch.arange(output.shape[1]) / 60).clamp(min=1)[:, None]

    model = tiny.model()
    model.model.layers[0].mlp.register_forward_hook(by_index)
    assert hooks.load(model, tiny.tokenizer()).plain_reason() is None
    played = study.play(model, tmp_path, tokenizer=tiny.tokenizer(), games=1, game=tiny.SHORT)
    assert played["path"] == "plain"


def test_a_wider_residual_stream_does_not_change_the_dtype():
    engine = hooks.load(tiny.model("mamba").to(torch.bfloat16), tiny.tokenizer())
    assert (engine.sample.resid.dtype, engine.dtype) == (torch.float32, "bfloat16")


def test_a_dry_run_counts_gemma_4s_heads_of_two_sizes(tmp_path):
    folder = tiny.saved(tmp_path / "gemma", "gemma4_text")
    outline = checkpoints.Checkpoint(str(folder), trust_remote_code=False).outline()
    assert 4 * outline.cached == hooks.load(folder).verdict.bytes_per_token
    (tmp_path / "study.toml").write_text(f'models = ["{folder}"]\nexperiments = "play"')
    assert study.sweep(tmp_path / "study.toml", dry_run=True)["ok"]


@pytest.mark.parametrize(
    "name", ["map.json", "adapter_config.json", "config.json", "tokenizer_config.json"]
)
def test_deeply_nested_json_gets_a_message(model_folder, tmp_path, name):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / name).write_text("[" * 100_000)
    if name == "adapter_config.json":
        (folder / "config.json").rename(folder / "adapter_model.safetensors")
    with pytest.raises(InputError, match=r"must be JSON|Could not load"):
        hooks.load(folder, device=str(folder / name) if name == "map.json" else "auto")
