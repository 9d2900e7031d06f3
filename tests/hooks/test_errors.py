"""A user's mistake is an InputError that names the fix. A fault of ours is not."""

import json
import shutil

import pytest
import tiny
import torch
from huggingface_hub import constants
from transformers import ByT5Tokenizer

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.hooks import Dialogue, Query
from beliefprobe.hooks.loading import checkpoints


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "absent.json"}, "Cannot read absent.json.*Check the path"),
        ({"device": 7}, "no device '7'.*Choose from"),
        ({"device": {"model.norm": "cpu", "lm_head": "disk"}}, "device map"),
        ({"device": {}}, "device map"),
        ({"dtype": torch.float32}, "Unknown dtype.*Choose from"),
        ({"tokenizer": "gpt2"}, "is a str.*AutoTokenizer"),
    ],
)
def test_bad_options(model_folder, options, message):
    with pytest.raises(InputError, match=message):
        hooks.load(model_folder, **options)


@pytest.mark.parametrize("text", [b"{", b"\xff\xfe\xff", b'["ab"]', b'{"model": null}'])
def test_a_bad_device_map(model_folder, tmp_path, text):
    (tmp_path / "map.json").write_bytes(text)
    with pytest.raises(InputError, match="must be JSON such as"):
        hooks.load(model_folder, device=tmp_path / "map.json")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_damaged_folder(model_folder, tmp_path, name, damage):
    path = shutil.copytree(model_folder, tmp_path / "model") / name
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"Check that|Name the folder|save them beside it"):
        hooks.load(path.parent)


def test_an_architecture_that_transformers_lacks(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": "unheard-of"}))
    with pytest.raises(InputError, match="unheard-of"):
        hooks.load(folder)


def test_a_hub_that_is_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="Check the name and the network"):
        hooks.load("some/model")


def test_a_model_that_does_not_fit(model_folder, monkeypatch):
    def overflow(*_, **__):
        raise torch.OutOfMemoryError("Tried to allocate 2 GiB")

    monkeypatch.setattr(checkpoints.AutoModelForCausalLM, "from_pretrained", overflow)
    with pytest.raises(InputError, match=r"does not fit in memory\. Try --dtype 4bit"):
        hooks.load(model_folder)


def test_the_tokenizer_of_a_larger_model():
    with pytest.raises(InputError, match="model's own tokenizer"):
        hooks.load(tiny.model(vocab_size=50), tiny.tokenizer())


def test_a_tokenizer_without_offsets():
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        Dialogue(ByT5Tokenizer())


@pytest.mark.parametrize(
    "template",
    [
        "{% for",
        "{{ 1 + messages[0].content }}",
        "{{ 1 / 0 }}",
        "It drops every turn.",
        {"tools": tiny.CHAT},
    ],
)
def test_a_bad_chat_template(template):
    tokenizer = tiny.tokenizer(template=template)
    with pytest.raises(InputError, match="--no-chat"):
        Dialogue(tokenizer).render(["One?", "Two"])
    assert Dialogue(tokenizer, chat=False).render(["One?", "Two"]) == "One?\nTwo"


@pytest.mark.parametrize("options", [{"max_tokens": [1, 2, 3]}, {"max_tokens": 1, "seed": -1}])
def test_bad_options_for_generation(options):
    with pytest.raises(InputError, match="max_tokens"):
        hooks.load(tiny.model(), tiny.tokenizer()).generate([[3], [4]], **options)


def test_a_misused_reader_is_a_fault_of_the_calling_code():
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    [foreign] = engine.read([Query([3])])
    for query in (Query([3] * 5), Query([4], after=foreign.context), Query([3], spans=[2])):
        with pytest.raises(ValueError, match=r"reader|span") as caught:
            engine.reader(longest=4, n_spans=2).read([query])
        assert not isinstance(caught.value, InputError)
