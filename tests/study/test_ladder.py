"""Plant the answer and get it back; plant nothing and get nothing."""

import json
import shutil

import ladder
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reading import page_of
from tiny import RECIPE
from transformers import AutoModelForCausalLM, AutoTokenizer

from beliefprobe import probes, study
from beliefprobe.fitting import Estimate, fit_agent
from beliefprobe.study import Run
from beliefprobe.study.analyses.probe.result import BASELINES, Decoded, Twins
from beliefprobe.study.ladder import claims
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.tasks import Agent, Game, simulate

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
    gains = {row["site"]: row["gain_shuffled_low"] for row in climbed["probe"]["accuracy"]}
    assert gains.pop("outcome") > 0.2 and min(gains.values()) > 0.3  # Only replies are planted.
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
    assert "Single heads" in page_of(climbed)


def test_a_random_network_stays_at_the_foot(finished):
    assert not {finished["claims"][name] for name in ("uses_evidence", *RUNGS[1:])} & {"pass"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("code", "least", "most", "named"),
    [
        ("accumulator", 3, 3, "accumulator"),
        # These hold h, but a probe has one direction for all rounds, so it may miss some of it.
        ("separate lags", 2, 3, "separate rounds"),
        ("separate rounds", 1, 3, "separate rounds"),
        (ladder.AS_UNTRAINED, 1, 1, "accumulator"),
        ("counts", 1, 2, "counts"),
        ("last observation", 1, 1, "last observation"),
        ("last and own", 0, 1, "last observation"),
        ("own choices", 0, 0, "nothing"),
        ("nothing", 0, 0, "nothing"),
    ],
)
def test_a_planted_code_is_named_and_climbs_as_high_as_it_should(code, least, most, named, seed):
    found = ladder.activations(code, seed)
    passed = tuple(name for name in RUNGS if found[name] == "pass")
    assert found["named"] == named
    assert passed == RUNGS[: len(passed)]
    assert least <= len(passed) <= most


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


def probed(r2, **baselines):
    """A row of `best`, with a narrow interval."""
    scores = dict.fromkeys(BASELINES, 0.1) | baselines
    row = {"r2": r2, "low": r2 - 0.001, "high": r2 + 0.001} | scores
    for name, score in scores.items():
        gain = r2 - score
        row |= {f"gain_{name}": gain, f"gain_{name}_low": gain - 0.01}
        row |= {f"gain_{name}_high": gain + 0.01}
    return Decoded(layer=0, **row)


@pytest.mark.parametrize(
    ("best", "verdict"),
    [
        (probed(0.999, untrained=0.93), "pass"),  # A gain of 0.1 would need an R² of 1.03.
        (probed(0.97, untrained=0.93), "fail"),
        (probed(0.78, untrained=0.7), "fail"),
        (probed(0.999, last_observation=1), "not_applicable"),
        (probed(0.5, last_observation=1), "fail"),
        (probed(0.9, irrelevant=0.91), "pass"),
    ],
)
def test_a_baseline_near_1_asks_for_no_more_than_is_possible(best, verdict):
    claim = claims.probe_rungs(ladder.identified(200), best, None)["beyond_baselines"]
    assert claim.verdict == verdict
    assert f"irrelevant instruction, this model's R² is {best.irrelevant:.2f}" in claim.sentence


def test_order_cannot_be_asked_of_an_ideal_observer():
    twins = {"pairs": 100, "contrast": 0, "slope": None, "low": None, "high": None}
    claim = claims.probe_rungs(ladder.identified(200), probed(0.99), Twins(**twins))[
        "order_sensitive"
    ]
    assert claim.verdict == "not_applicable" and "no effect of order" in claim.sentence


def test_a_baseline_scores_no_less_than_those_that_it_contains(climbed):
    tables = Run.open(climbed["run"]).analysis("probe").tables
    for table in (tables["best"], tables["layers"], tables["best_accuracy"]):
        assert (table.last_and_own >= table[["last_observation", "own_choices"]].max(axis=1)).all()


def test_a_failed_gate_speaks_only_of_what_it_tested():
    fit = fit_agent(simulate(Agent(0, 0, 0), Game(), games=40), Game(), resamples=2).summary()
    claim = claims.behaviour_rungs(Fitted(**fit))["uses_evidence"]
    assert claim.verdict == "fail" and "Δh" in claim.sentence and "not tested" in claim.sentence
