"""Plant the answer and get it back; plant nothing and get nothing."""

import json
import shutil
from pathlib import Path

import ladder
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tiny import RECIPE
from transformers import AutoModelForCausalLM, AutoTokenizer

from beliefprobe import probes, study
from beliefprobe.fitting import Estimate
from beliefprobe.study import Run, claims

RUNGS = ("decodable", "beyond_baselines", "order_sensitive")


def test_an_organism_is_an_ordinary_model(organism):
    tokenizer = AutoTokenizer.from_pretrained(organism["model"])
    turns = [{"role": "user", "content": "Free: C"}]
    inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(organism["model"])
    assert tokenizer.decode(model.generate(**inputs, max_new_tokens=1)[0, -1]) in list("ABCD")
    assert type(model).__name__ == "LlamaForCausalLM" and organism["fidelity"] > 0.99


def test_the_same_organism_is_kept_and_another_refused(organism):
    assert study.organism(organism["model"], **RECIPE) == organism | {"seconds": 0}
    with pytest.raises(FileExistsError, match="other than this organism"):
        study.organism(organism["model"], **RECIPE | {"beta": 0.5})


def test_an_organism_climbs_the_ladder(climbed):
    assert list(climbed["claims"].values()) == ["pass"] * 7
    assert climbed["ladder"]["beta_identified"]["value"] == pytest.approx(0.4, abs=0.02)
    assert climbed["ladder"]["decodable"]["interval"][0] > 0.95
    assert climbed["probe"]["twins"]["slope"] == pytest.approx(1, abs=0.1)
    assert all(row["gain_shuffled_low"] > 0.3 for row in climbed["probe"]["accuracy"])
    json.dumps(climbed, allow_nan=False)


def test_its_kernels_follow_the_planted_leak(climbed, organism):
    lags = pd.DataFrame(climbed["kernel"]["behavioural"]["lags"])
    planted = organism["agent"]["kappa_f"] * np.log(9) * 0.6**lags.lag
    assert len(lags) >= 5
    assert_allclose(lags.value, planted, atol=0.1)
    assert_allclose(lags.fitted, planted, atol=0.1)
    assert climbed["kernel"]["encoded"]["code"] == "accumulator"
    assert climbed["kernel"]["encoded"]["leak"] == pytest.approx(0.4, abs=0.15)


def test_its_beliefs_are_decoded_and_an_untrained_networks_are_not(climbed):
    table = Run.open(climbed["run"]).analysis("probe").tables["beliefs"]
    fitted, own, untrained = (
        rows.filter(like="belief_").to_numpy() for _, rows in table.groupby("network", sort=False)
    )
    assert np.abs(own - fitted).mean() < 0.02 < 0.1 < np.abs(untrained - fitted).mean()


def test_a_saved_probe_reads_new_games(climbed, organism, tmp_path):
    folder = shutil.copytree(climbed["run"], tmp_path / "run")
    saved = study.probe(folder, sites="answer", targets=["h", "map"], save=tmp_path)["saved"]
    new = Run.open(study.play(organism["model"], tmp_path / "new", games=30, seed=1)["run"])
    rows = new.targets("answer")
    for probe in map(probes.load, saved):
        x, y = new.activations("answer", probe.about["layer"]), f"^{probe.about['target']}_"
        assert probe.score(x, rows.filter(regex=y), rows["round"]) > 0.85


def test_the_best_head_scores_what_a_sweep_of_it_scores(climbed):
    run = Run.open(climbed["run"])
    heads, rows = run.analysis("probe", hook="attn.hook_z").tables["layers"], run.targets("answer")
    best = heads.query("site == 'answer' and target == 'h'").sort_values("r2").iloc[-1]
    x = run.activations("answer", best.layer, hook="z", head=best["head"])
    alone = probes.sweep([x], rows.filter(regex="^h_"), rows.game, rounds=rows["round"])
    assert best.r2 == pytest.approx(alone.r2[0], abs=1e-9)
    assert "Single heads" in Path(climbed["report"]).read_text(encoding="utf-8")


def test_a_random_network_stays_at_the_foot(finished):
    assert not {finished["claims"][name] for name in ("uses_evidence", *RUNGS[1:])} & {"pass"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("code", "rungs", "named"),
    [
        ("accumulator", 3, "accumulator"),
        ("separate lags", 3, "separate rounds"),
        ("separate rounds", 3, "separate rounds"),
        (ladder.AS_UNTRAINED, 1, "accumulator"),
        ("counts", 2, "counts"),
        ("last observation", 1, "last observation"),
        ("last and own", 1, "last observation"),
        ("own choices", 1, "nothing"),
        ("nothing", 0, "nothing"),
    ],
)
def test_a_planted_code_is_named_and_climbs_no_higher_than_it_should(code, rungs, named, seed):
    found = ladder.activations(code, seed)
    assert found["named"] == named
    assert "pass" not in [found[name] for name in RUNGS[rungs:]]
    assert code != "accumulator" or found["order_sensitive"] == "pass"


@pytest.mark.parametrize(
    ("estimate", "verdict", "advice"),
    [
        (Estimate(3, 2, 4), "pass", ""),
        (Estimate(0, -1, 0.9), "fail", ""),
        (Estimate(2, 0, 4), "underpowered", "about 400 games"),
        (Estimate(0.5, -1, 2), "underpowered", "about 900 games"),
        (Estimate(1, 0, 2), "underpowered", "might not settle"),
    ],
)
def test_a_verdict_needs_the_whole_interval(estimate, verdict, advice):
    claim = claims.judge(100, (Estimate(9, 8, 10), 1), (estimate, 1))
    assert (claim.verdict, claim.estimate) == (verdict, estimate)
    assert advice in claim.sentence
    assert bool(claim.sentence) == bool(advice)


def test_a_narrow_failure_outweighs_a_wide_doubt():
    assert claims.judge(100, (Estimate(2, -9, 9), 1), (Estimate(0, 0, 0), 1)).verdict == "fail"
