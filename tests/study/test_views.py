"""The lens, the geometry, the subspace, and probes of the user's own choice, on whole runs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from command_line import json_of
from drawing import drawing
from numpy.testing import assert_allclose
from scipy.special import log_softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, RidgeClassifier
from transformers import AutoModelForCausalLM

from beliefprobe import probes, study
from beliefprobe.errors import InputError
from beliefprobe.experiments import patching
from beliefprobe.probes.directions import within
from beliefprobe.study.analyses.patch.patch import Patch
from beliefprobe.study.analyses.patch.result import Patches

RUNS = {"games": 30, "game": {"min_rounds": 4, "max_rounds": 4}}


@pytest.fixture
def run(climbed, tmp_path):
    return study.Run.open(shutil.copytree(climbed["run"], tmp_path / "run"))


def test_the_lens_finds_an_organisms_answer_and_none_in_an_untrained_network(run, organism):
    result = json_of("lens", run.path)
    table = pd.DataFrame(result["layers"]).set_index(["network", "layer"])
    own, untrained = table.loc["activations"], table.loc["untrained"]
    assert own.r_answer[2] > 0.99999 and own.kl_answer[2] < 1e-6 and own.r_ideal_low[2] > 0.7
    assert result["settles"] in (1, 2) and untrained.r_answer.abs().max() < 0.4

    model = AutoModelForCausalLM.from_pretrained(organism["model"])
    with torch.no_grad():
        logits = model.lm_head(model.model.norm(torch.tensor(run.activations("answer", 1))))
    lens = log_softmax(logits[:, run.manifest.subject.answer_tokens].numpy(), 1)
    logp = run.targets("answer").filter(like="logp_").to_numpy()
    assert own.kl_ideal[1] == pytest.approx((np.exp(logp) * (logp - lens)).sum(1).mean(), rel=1e-4)
    assert "What each layer would answer" in Path(result["report"]).read_text()


def test_a_control_that_cannot_be_made_again_is_not_read_through_another_head(run):
    (run.path / "controls/untrained/weights_hash").write_text("of another device")
    result = study.lens(run)
    assert set(result.tables["layers"].network) == {"activations"}
    assert "another kind of device" in result.text and run.control("untrained")
    shutil.rmtree(run.path / "controls/untrained")
    assert study.lens(run)["uncontrolled"] is None


@drawing("geometry", "lens")
@pytest.mark.parametrize(("task", "corners"), [("watch", 4), ("hmm", 3)])
def test_the_views_of_a_log_record_or_ask_for_their_control(task, corners, model_folder, tmp_path):
    study.play(model_folder, tmp_path, task=task, **RUNS)
    assert "Run `controls`" in study.geometry(tmp_path).text
    last = study.lens(tmp_path).tables["layers"].query("layer == 1").set_index("network")
    assert last.r_answer["activations"] > 0.99999 > last.r_answer["untrained"]
    assert "In an untrained network" in study.geometry(tmp_path).text
    points = study.pictures(tmp_path)["simplex"].data
    assert points.panel.nunique() == 4 and points.filter(like="belief_").shape[1] == corners
    assert_allclose(points.filter(like="belief_").sum(axis=1), 1, atol=1e-3)


@drawing("geometry", rendered=False)
def test_an_organisms_first_components_are_its_belief_and_an_untrained_networks_are_not(run):
    table = study.geometry(run, layers=2).tables["layers"].set_index("network")
    assert (
        table.r2_components_low["activations"] > 0.8 > 0.4 > table.r2_components_high["untrained"]
    )
    rows = run.targets("answer")
    kept = rows["round"] >= 3
    pca = PCA(3).fit(
        x := within(run.activations("answer", 2)[kept], rows["round"][kept].to_numpy())
    )
    points = run.analysis("geometry").tables["components"].query("network == 'activations'")
    assert_allclose(points.filter(like="pc").abs(), np.abs(pca.transform(x)), atol=1e-3)
    assert table.variance["activations"] == pytest.approx(pca.explained_variance_ratio_.sum())
    study.geometry(run, layers=2, target="entropy")
    assert (
        "simplex" not in study.pictures(run) and "latent" in study.pictures(run)["components"].data
    )


@drawing("probe-by-round", rendered=False)
def test_r2_by_round_is_drawn_beside_the_untrained_networks(climbed):
    run = study.Run.open(climbed["run"])
    rows = run.analysis("probe").tables["rounds"].query("site == 'answer' and target == 'h'")
    cells = study.pictures(run)["rounds"].data
    for title, column in (("The model", "r2"), ("Untrained", "untrained")):
        drawn = cells[cells.panel.str.contains(f"{title}, at the answer")]
        assert_allclose(drawn.value, rows[column])
    assert rows.untrained.max() < rows.r2.max()


def test_the_subspace_is_the_one_that_patch_swaps(run, monkeypatch):
    patch_cells, used = patching.patch_cells, {}

    def noting(player, pairs, subspaces, *given, **options):
        used.update(subspaces)
        return patch_cells(player, pairs, subspaces, *given, **options)

    monkeypatch.setattr(patching, "patch_cells", noting)
    study.patch(run, layers=1, sites="answer", pairs=5, target="p")
    for site in ("answer", "span"):
        assert np.array_equal(run.subspace(site, 1, target="p"), used[site, 1].directions)
    assert set(Patch().measures(Patches.of(run, target="p"), run)) == {"used_from.p", "kept.p"}
    assert run.subspace("outcome", 0).shape == (4, 64)
    with pytest.raises(InputError, match="layer"):
        run.subspace("answer", 3)


def test_an_estimators_probes_are_stored_apart_from_those_that_the_claims_rest_on(run, tmp_path):
    before, ridge = run.analysis("probe").summary, Ridge(10)
    [best] = study.probe(run, sites="answer", targets="h", estimator=ridge)["best"]
    assert best["r2"] > 0.9 and best["gain_untrained_low"] > 0.1 and "last_and_own" in best
    [row] = study.probe(run, sites="answer", estimator=RidgeClassifier())["accuracy"]
    assert row["target"] == "map" and row["gain_shuffled_low"] > 0.2
    assert run.analysis("probe").summary == before
    assert run.analysis("probe", estimator=ridge).summary["estimator"] == "Ridge(alpha=10)"
    with pytest.raises(InputError, match="pickle"):
        study.probe(run, estimator=ridge, save=tmp_path / "probes")


def test_a_sweep_takes_a_runs_heads(climbed):
    run = study.Run.open(climbed["run"])
    rows = run.targets("answer")
    h = rows[["h_A", "h_B", "h_C", "h_D"]]
    found = probes.sweep(run.layers("answer", hook="z"), h, rows["game"], rounds=rows["round"])
    stored = (
        run.analysis("probe", hook="z").tables["layers"].query("site == 'answer' and target == 'h'")
    )
    assert_allclose(found[["layer", "head", "r2"]], stored[["layer", "head", "r2"]], atol=1e-8)
