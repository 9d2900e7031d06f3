"""A model is known by all its weights and its config, and `run` holds one copy of it."""

import gc
import json
import os
import shutil
import weakref

import pytest
import tiny
import torch
from peft import LoraConfig, get_peft_model

from beliefprobe import hooks, study
from beliefprobe.hooks.loading import identity
from beliefprobe.study import Run
from beliefprobe.study.store.identity import Identity
from beliefprobe.tasks import Game

FEW = {"games": 2, "game": Game(max_rounds=2), "dtype": "float32"}


def identity_of(model):
    return Identity(weights=identity.weights_digest(model), config=identity.config_of(model))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def other_rope(model):
    edit_json(model / "config.json", lambda x: x["rope_parameters"].update(rope_theta=50.0))


def swapped_rows(folder):
    model = tiny.model()
    rows = model.model.embed_tokens.weight.data
    rows[[3, 6]] = rows[[6, 3]]
    assert identity.weights_sample(model) == identity.weights_sample(tiny.model())
    model.save_pretrained(folder)


def as_released(folder, version):
    """Without what the latest formats added."""

    def strip(manifest):
        manifest["format_version"] = version
        del manifest["subject"]["identity"], manifest["execution"]["rounding"]

    edit_json(folder / "manifest.json", strip)
    for path in folder.rglob("checksums.json"):
        path.unlink()


def test_any_one_value_makes_another_model():
    model = tiny.model()
    model.model.register_buffer("router_bias", torch.zeros(4))
    seen = {identity.weights_digest(model)}
    for tensor in model.state_dict().values():
        tensor.view(-1)[torch.randint(tensor.numel(), ())] += 0.001
        seen.add(identity.weights_digest(model))
    assert len(seen) == 1 + len(model.state_dict())


@pytest.mark.parametrize("family", ["gemma3", "gpt_oss", "gpt_neo", "mamba"])
def test_a_model_is_the_same_once_saved_and_loaded(tmp_path, family):
    tiny.model(family).save_pretrained(tmp_path)
    loaded = type(model := tiny.model(family)).from_pretrained(tmp_path)
    assert not list(identity_of(model).differences(identity_of(loaded)))


def test_saving_offloading_and_use_leave_a_model_the_same(model_folder):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm"], "cpu")
    places |= dict.fromkeys(["model.layers", "lm_head"], "disk")
    offloaded = hooks.load(model_folder, dtype="float32", device=places).model
    assert not list(identity_of(tiny.model(use_cache=False)).differences(identity_of(offloaded)))


def test_an_adapters_scale_is_part_of_the_model():
    settings = {"target_modules": ["q_proj", "v_proj"], "init_lora_weights": False}
    weak, strong = (
        identity_of(get_peft_model(tiny.model(), LoraConfig(lora_alpha=x, **settings)))
        for x in (8, 16)
    )
    assert list(weak.differences(strong)) == [
        "the model's adapters.default.lora_alpha is 8, not 16"
    ]


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"transformers_version": "9"}, True),
        ({"transformers_version": "9", "new_default": 1}, True),
        ({"transformers_version": "9", "hidden_act": "gelu"}, False),
        ({"sliding_window": 8}, False),
    ],
)
def test_an_upgrade_may_add_keys_but_change_none(change, same):
    old = identity_of(tiny.model())
    new = Identity(weights=old.weights, config=old.config | change)
    assert (not list(old.differences(new))) == same


@pytest.mark.parametrize(
    ("change", "message"), [(other_rope, "rope_theta is 10000"), (swapped_rows, "weights differ")]
)
def test_a_changed_model_is_refused_by_every_folder(tmp_path, change, message):
    model, lists = tiny.saved(tmp_path / "model"), {"games": 1, "rounds": 2, "dtype": "float32"}
    study.play(model, tmp_path / "run", **FEW)
    study.order(model, tmp_path / "order", **lists)
    change(model)
    with pytest.raises(FileExistsError, match=message):
        study.play(model, tmp_path / "run", **FEW | {"games": 3})
    with pytest.raises(ValueError, match=message):
        study.controls(tmp_path / "run")
    with pytest.raises(FileExistsError, match=message):
        study.order(model, tmp_path / "order", **lists)


def test_a_moved_model_resumes_and_is_found_from_then_on(tmp_path):
    study.play(model := tiny.saved(tmp_path / "here"), tmp_path / "run", **FEW)
    moved = model.rename(tmp_path / "there")
    assert study.play(moved, tmp_path / "run", **FEW | {"games": 3})["new_games"] == 1
    run = Run.open(tmp_path / "run")
    assert len(run.history.games) == 3 and run.settings.model == str(moved)
    assert study.controls(run, only=["flips"])["tokens"]


def test_a_released_run_in_float32_grows_only_if_its_activations_come_again(tmp_path):
    study.play(model := tiny.saved(tmp_path / "model"), run := tmp_path / "run", **FEW)
    as_released(run, 4)
    moved = shutil.copytree(model, tmp_path / "moved", copy_function=shutil.copy)
    other_rope(model)
    with pytest.raises(FileExistsError, match="stored activations"):
        study.play(model, run, **FEW | {"games": 3})
    with pytest.raises(ValueError, match="stored activations"):
        study.controls(run, only=["flips"])
    assert study.play(moved, run, **FEW | {"games": 3})["new_games"] == 1
    assert study.controls(run, only=["flips"])["tokens"]


def test_a_released_run_in_16_bits_grows_only_if_its_model_is_untouched(tmp_path):
    few = FEW | {"dtype": "bfloat16"}
    study.play(model := tiny.saved(tmp_path / "model"), run := tmp_path / "run", **few)
    as_released(run, 4)
    assert study.play(model, run, **few | {"games": 3})["new_games"] == 1
    os.utime(model / "config.json", (later := (run / "manifest.json").stat().st_mtime + 1, later))
    with pytest.raises(FileExistsError, match="earlier version"):
        study.play(model, run, **few | {"games": 4})
    assert study.controls(run, only=["flips"])["tokens"]


@pytest.mark.parametrize("kind", ["offloaded", "4bit"])
def test_run_loads_its_model_once_and_frees_it_for_the_twin(tmp_path, monkeypatch, kind):
    folder = tiny.saved(tmp_path / "model", hidden_size=64, intermediate_size=64, head_dim=16)
    options = {"dtype": "float32+4bit", "device": "cpu"}
    if kind == "offloaded":
        places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm"], "cpu")
        places |= dict.fromkeys(["model.layers", "lm_head"], "disk")
        options = {"dtype": "float32", "device": places}
    made, start = [], hooks.Engine.__init__

    def counting(engine, model, *rest, **more):
        assert not any(block() for block in made)
        made.append(weakref.ref(model.model.layers[0]))
        start(engine, model, *rest, **more)

    monkeypatch.setattr(hooks.Engine, "__init__", counting)
    gc.disable()
    try:
        result = study.run(folder, tmp_path / "run", games=10, game=FEW["game"], **options)
    finally:
        gc.enable()
    assert len(made) == 2 and "untrained" in result["controls"]["controls"]
    shutil.rmtree(tmp_path / "run/controls/flips")
    assert study.controls(tmp_path / "run", only=["flips"], device=options["device"])["tokens"]
