import json
import re
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
import torch
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from transformers import AutoModel, BertConfig, BertLMHeadModel, T5Config

from beliefprobe import hooks
from beliefprobe.hooks import Query, loading


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_that_mixes_packed_branches_takes_the_plain_path(dtype):
    model = tiny.model().to(dtype)
    assert hooks.load(model, tiny.tokenizer()).plain_reason() is None

    def leak(_module, inputs, output):  # What a convolution beside the attention would do.
        return output + torch.nn.functional.pad(inputs[0], (0, 0, 1, -1))

    model.model.layers[0].mlp.register_forward_hook(leak)
    engine = hooks.load(model, tiny.tokenizer())
    assert "differs from plain transformers" in engine.plain_reason()
    texts = [[1, 2, 3, 4], [1, 2, 9]]
    for text, reading in zip(texts, engine.read([Query(text) for text in texts]), strict=True):
        assert tiny.distance(reading.resid, tiny.plain_pass(model, text)[0][:, -1]) < 1e-5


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

    monkeypatch.setattr(loading.AutoConfig, "from_pretrained", refuse)
    with pytest.raises(ValueError, match=message):
        hooks.load("some/model")


@pytest.mark.hub
def test_a_hub_models_revision_is_known():
    assert re.fullmatch("[0-9a-f]{40}", hooks.load("openai-community/gpt2").revision)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match="neither a folder"):
        hooks.load(tmp_path / "absent")


@pytest.mark.parametrize("config", [T5Config(), BertConfig(architectures=["BertForMaskedLM"])])
def test_other_kinds_of_model_are_refused_by_their_config(tmp_path, config):
    config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="not a causal language model"):
        hooks.load(tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_bidirectional_model_is_refused_by_its_behaviour(dtype):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = BertLMHeadModel(BertConfig(vocab_size=tiny.VOCABULARY, **sizes)).to(dtype)
    with pytest.raises(ValueError, match="attend to later ones"):
        hooks.load(model, tiny.tokenizer())


def test_a_checkpoint_without_its_head_is_refused(tmp_path):
    AutoModel.from_config(tiny.model().config).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="no weights for lm_head"):
        hooks.load(tmp_path)


def test_remote_code_does_not_run_unasked(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "custom")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match="--trust-remote-code"):
        hooks.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "tpu"}, "no device 'tpu'"), ({"dtype": "int4"}, "Unknown dtype")],
)
def test_unknown_devices_and_dtypes_are_refused(model_folder, options, message):
    with pytest.raises(ValueError, match=message):
        hooks.load(model_folder, **options)


def test_a_model_in_memory_is_never_converted():
    with pytest.raises(ValueError, match="used as it is"):
        hooks.load(tiny.model(), tiny.tokenizer(), dtype="bfloat16")


def test_the_automatic_choice_runs_on_the_tree(model_folder, device):
    engine = hooks.load(model_folder, device=device)
    assert (engine.device.type, engine.plain_reason()) == (device, None)
    np.testing.assert_allclose(engine.attention_received(range(50)).sum(-1), 50, rtol=0.01)
