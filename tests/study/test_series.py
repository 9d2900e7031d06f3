"""A series, on members whose truth is planted."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from coin import Coin
from drawing import drawing
from transformers import AutoModelForCausalLM, AutoTokenizer

from beliefprobe import study
from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.analyses.patch.result import Patches, Slope
from beliefprobe.study.sweeps.series.measuring import Measure, _used
from beliefprobe.study.sweeps.series.members import members_of


def altered(source, folder, change):
    """A copy of an organism, which its folder's name gives a step."""
    model = AutoModelForCausalLM.from_pretrained(source)
    with torch.no_grad():
        change(model)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return folder


def scramble(model):
    model.load_state_dict(type(model)(model.config).state_dict())


@pytest.fixture(scope="module")
def stages(organism, once):
    """One that holds nothing, one that holds h but cannot say it, and one that uses it."""

    def make(folder):
        torch.manual_seed(0)
        blank = altered(organism["model"], folder / "step-0", scramble)
        mute = altered(organism["model"], folder / "step-7", lambda x: x.lm_head.weight.mul_(0.01))
        whole = altered(organism["model"], folder / "step-400", lambda unchanged: None)
        options = {"out": folder / "series", "prompt": "terse", "game": tiny.RECIPE["game"]}
        return drawing()(study.series)(whole, mute, blank, **options)

    folder, text = once("stages", make)
    return folder, json.loads(text)


@drawing(rendered=False)
def test_decodability_without_use_is_told_from_neither_and_from_both(stages):
    folder, result = stages
    blank, mute, whole = result["members"]
    assert [x["step"] for x in result["members"]] == [0, 7, tiny.RECIPE["steps"]]
    assert [(x["decodable"], x["used"]) for x in result["members"]] == [
        (False, False),
        (True, False),
        (True, True),
    ]
    assert (result["decodable_from"], result["used_from"]) == (mute["name"], whole["name"])
    assert result["decodable_before_use"] is True
    assert whole["beta"] == pytest.approx(0.4, abs=0.05) and blank["beta"] is None
    assert "Decodability comes before use" in Path(result["report"]).read_text()
    cells = study.pictures(folder / "series")["layers"].data
    assert len(cells) == 2 * 3 * 3 and cells.value.notna().all()


def test_all_members_have_the_same_games_target_and_scale(stages):
    _, mute, whole = stages[1]["members"]
    texts = [study.Run.open(x["run"]).texts(3) for x in stages[1]["members"]]
    assert all(np.array_equal(x[key], texts[0][key]) for x in texts for key in texts[0])
    assert mute["r2"] == pytest.approx(whole["r2"], abs=1e-4)  # The layers are the same.
    assert mute["response"] == pytest.approx(whole["response"] / 100, rel=0.01)


def test_a_belief_that_is_used_as_soon_as_it_is_held_does_not_come_first(stages, tmp_path):
    blank, _, whole = (
        shutil.copytree(x["run"], tmp_path / x["name"]) for x in stages[1]["members"]
    )
    result = study.series(blank, whole, out=tmp_path / "series")
    assert result["decodable_before_use"] is False and "No checkpoint is shown" in result.text
    assert not (tmp_path / "series/runs").exists()  # The runs hold the same games already.


@pytest.mark.usefixtures("in_this_process")
@drawing()
def test_a_sweep_of_models_of_two_depths_is_replayed_and_drawn_by_relative_depth(tmp_path):
    for depth in (2, 4):
        tiny.saved(tmp_path / f"size{depth}", num_hidden_layers=depth)
    (path := tmp_path / "study.toml").write_text(
        'models = ["size2", "size4"]\nexperiments = ["play"]\nprompts = ["bare"]\n'
        "[game]\nmin_rounds = 3\nmax_rounds = 3\n[play]\ngames = 40\n"
    )
    result = study.series(study.sweep(path)["out"], out=tmp_path / "series")
    small, large = (study.Run.open(x["run"]) for x in result["members"])
    assert result["by"] == "model" and result["decodable_before_use"] is None
    assert small.settings.replay and (small.history.choices == large.history.choices).all()
    assert not any(x["decodable"] or x["used"] for x in result["members"])
    cells = study.pictures(tmp_path / "series")["layers"].data.query("x == 'size2'")
    r2 = result.tables["layers"].query("name == 'size2'").r2
    assert set(cells.y_name) == {"relative depth"}
    assert list(cells.value[:4]) == pytest.approx(list(r2.repeat(2)))


@pytest.mark.parametrize(("task", "target"), [("watch", "leak=0"), (Coin, "h")])
def test_a_series_of_readers_resumes_without_measuring_again(task, target, tmp_path, monkeypatch):
    models = [tiny.saved(tmp_path / f"checkpoint-{i}", seed=i) for i in (1, 2)]
    options = {"task": task, "target": target, "games": 40, "out": tmp_path / "series"}
    first = study.series(*models, game={"min_rounds": 3, "max_rounds": 3}, **options)
    assert first["by"] == "step" and first["used_from"] is first["decodable_before_use"] is None
    monkeypatch.delattr(Measure, "compute")
    assert study.series(*models, game={"min_rounds": 3, "max_rounds": 3}, **options) == first


def test_revisions_are_put_in_the_order_of_their_steps():
    named = members_of(["lab/model@step1000", "lab/model@stage1-step64-tokens1B"], None)
    assert [x.step for x in named] == [64, 1000]
    assert [x.name for x in members_of(["lab/b", "lab/a@step1"], None)] == ["b", "a@step1"]
    assert [x.step for x in members_of(["lab/b@step9", "lab/a@step1"], None)] == [None, None]


@pytest.mark.parametrize(
    ("last_layer", "text", "used"), [(0, 0, False), (1, 1, None), (0, 1, None), (-1, 0, None)]
)
def test_a_model_whose_answers_move_is_never_said_not_to_use_its_belief(last_layer, text, used):
    slopes = np.array([0, last_layer])
    layers = pd.DataFrame({"patch": "subspace", "low": slopes - 0.01, "high": slopes + 0.01})
    response = Slope(slope=Estimate(text, text - 0.01, text + 0.01))
    patches = Patches.model_construct(tables={"layers": layers}, text=response, mediation=None)
    assert _used(patches, passes=False) is used


def test_a_series_that_cannot_be_made_is_refused(organism, finished, tmp_path):
    model = organism["model"]
    for members, options, cause in (
        ([model], {}, "--checkpoints"),
        ([model, model], {}, "twice"),
        (["lab/a", model], {"games": 30}, "at least 40 games"),
        ([model, finished["run"]], {"games": 50}, "Leave out --games"),
    ):
        with pytest.raises(InputError, match=cause):
            study.series(*members, out=tmp_path, **options)
    with pytest.raises(FileExistsError, match="holds no series"):
        study.series("lab/a", model, out=finished["run"])
