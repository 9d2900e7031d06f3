"""Patches and interventions, on an organism and on models that cannot be using what they hold."""

import json
import shutil

import numpy as np
import organisms
import pandas as pd
import pytest
import tiny
import torch
from command_line import command, json_of
from drawing import drawing
from numpy.testing import assert_allclose
from reading import page_of, printed
from transformers import AutoModelForCausalLM, AutoTokenizer

from beliefprobe import hooks, study
from beliefprobe.experiments import expectations, interventions, patching
from beliefprobe.experiments.mediation import Mediation, slopes
from beliefprobe.experiments.patching import Cell
from beliefprobe.probes.directions import Subspace, leace
from beliefprobe.study import Run
from beliefprobe.study.analyses.intervene.result import Intervention
from beliefprobe.study.analyses.intervene.text import describe_intervention
from beliefprobe.study.analyses.patch.result import Mediated
from beliefprobe.study.ladder import claims
from beliefprobe.study.options import Reloading
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.tasks import History, Prompt, simulate, to_table
from beliefprobe.tasks.buttons.counterfactuals import interchange_pairs, replayed
from beliefprobe.tasks.buttons.samplers import Random

GAMES = 40


@pytest.fixture
def copy(climbed, tmp_path):
    return shutil.copytree(climbed["run"], tmp_path / "copy")


def test_the_last_layer_is_a_calibration_and_an_earlier_one_the_evidence(climbed):
    patch = climbed["patch"]
    assert patch["calibration"]["slope"] == pytest.approx(1, abs=0.05)
    assert patch["mediation"]["layer"] < 2 and patch["mediation"]["lead_interval"][0] > 0.05
    assert patch["noise"] < 1e-4
    slope = pd.DataFrame(patch["slopes"]).set_index(["site", "patch", "layer"]).slope
    lags = Run.open(climbed["run"]).analysis("patch").tables["lags"]
    later = lags.query("site == 'outcome' and patch == 'whole' and layer == 0 and lag > 0")
    assert later.slope.mean() > 0.8  # At lag 0, layer 0 itself can read the outcome.
    assert slope["outcome", "whole", 2] == pytest.approx(0, abs=1e-4)  # Nothing comes after it.


def test_the_lags_are_balanced_from_0_and_reported(climbed):
    tables, mediation = (
        Run.open(climbed["run"]).analysis("patch").tables,
        climbed["patch"]["mediation"],
    )
    counts = tables["pairs"].query("patch == 'text'").lag.value_counts()
    assert sorted(counts.index) == [0, 1, 2, 3] and np.ptp(counts) <= 1
    assert [row["lag"] for row in mediation["lags"]] == [0, 1, 2, 3]
    last = tables["lags"].query("site == 'answer' and patch == 'whole' and layer == 2")
    assert_allclose(last.slope, 1, atol=0.1)
    assert set(tables["lags"].query("site == 'decision'").lag) == {1, 2, 3}
    assert "at lag 0, " in climbed["findings"]["causally_used"]


def test_a_fit_and_patches_of_the_earlier_methods_claim_nothing_and_are_redone(copy):
    fit, patch = (json.loads((copy / x / "summary.json").read_text()) for x in ("fit", "patch"))
    del (
        next(iter(fit["agents"].values()))["shortfall"],
        patch["method"],
        patch["mediation"]["margin"],
    )
    for name, summary in {"fit": fit, "patch": patch}.items():
        (copy / name / "summary.json").write_text(json.dumps(summary))
        (copy / name / "provenance.json").unlink()
    ladder = Run.open(copy).claims()
    assert (
        list(ladder.verdict[["beta_identified", "order_sensitive", "causally_used"]])
        == ["not_run"] * 3
    )
    assert "Repeat `fit`" in ladder.sentence["beta_identified"]
    assert "Repeat `patch`" in ladder.sentence["causally_used"]

    study.patch(copy, sites=["answer"], layers="1")
    assert set(Run.open(copy).claims().verdict) == {"pass"}
    assert {x.name for x in copy.glob("earlier/*/*")} >= {"fit", "patch"}


def test_a_narrow_sweep_adds_to_the_stored_one(copy, climbed):
    shutil.rmtree(copy / "patch")
    study.patch(copy, sites=["outcome", "answer", "span"])
    again = study.patch(copy, sites="decision")
    assert len(again["slopes"]) == len(climbed["patch"]["slopes"])
    for name in ("site", "layer", "places", "p", "lead", "margin"):
        assert again["mediation"][name] == pytest.approx(climbed["patch"]["mediation"][name])


@pytest.mark.parametrize("scramble", organisms.SCRAMBLES)
def test_a_subspace_fitted_to_permuted_h_beats_random_ones_and_is_not_used(copy, scramble):
    with organisms.scrambled(scramble, seed=0):
        found = study.patch(copy, sites=["answer", "outcome"], layers="0-1", pairs=40)["mediation"]
    assert found["lead_interval"][0] > claims.MIN_LEAD
    assert Run.open(copy).claims().verdict["causally_used"] != "pass"


def patched(run, player, pairs, subspaces, cells):
    change = expectations.expected_change(run.belief, pairs, "h", None)
    expected = expectations.predictions(run.task, pairs, change)
    parts = patching.patch_cells(player, pairs, subspaces, cells, seed=0)
    return pd.concat(expectations.scored(part, pairs, *expected) for part in parts)


def test_a_complement_is_all_the_directions_outside_the_subspace(climbed):
    run = Run.open(climbed["run"])
    pairs = interchange_pairs(run.history, 8, lag=0, swap=False, seed=0)
    player, eye = seat(run, reload(run, Reloading())), np.eye(64)

    def observed(patch, directions):
        subspaces, cell = {("answer", 2): Subspace(directions, eye, 0)}, Cell("answer", 2, patch)
        table = patched(run, player, pairs, subspaces, [cell])
        return table[table.patch == patch].observed

    assert_allclose(observed("complement", eye[:20]), observed("subspace", eye[20:]), atol=1e-4)
    assert_allclose(observed("complement", eye), 0, atol=1e-4)
    assert observed("complement", eye[:20]).abs().min() > 0.1


@drawing("causal", "kernel", rendered=False)
def test_a_belief_that_is_never_read_is_decodable_and_not_used(organism, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(organism["model"])
    tokenizer = AutoTokenizer.from_pretrained(organism["model"])
    letters = tokenizer.convert_tokens_to_ids(list("ABCD"))
    model.lm_head.weight.data[letters] = model.lm_head.weight.data[letters].mean(0)
    found = study.run(model, tmp_path, tokenizer=tokenizer, games=80)["claims"]
    assert (found["decodable"], found["causally_used"]) == ("pass", "fail")
    patch = study.patch(tmp_path, model=model, tokenizer=tokenizer)
    assert max(abs(row["slope"]) for row in patch["slopes"]) < 1e-4
    assert "an ideal observer predicts" in page_of(study.report(tmp_path))


def test_an_unread_copy_fails_in_a_model_that_uses_its_own(climbed):
    """Extra features hold h, and no weight reads them. The model answers as well as ever."""
    run = Run.open(climbed["run"])
    engine = reload(run, Reloading())
    wide = type(engine.model)(
        type(engine.model.config)(**engine.model.config.to_dict() | {"hidden_size": 68})
    )
    for name, weight in wide.named_parameters():
        old = engine.model.get_parameter(name).data
        weight.data.zero_()[tuple(map(slice, old.shape))] = old
    for norm in (x for x in wide.modules() if type(x).__name__.endswith("RMSNorm")):
        norm.forward = lambda x, w=norm.weight: (
            w * x * (x[..., :64].square().mean(-1, True) + 1e-6).rsqrt()
        )
    rows = run.targets("answer")
    x = torch.tensor(run.activations("answer", 1)).double()
    read = torch.linalg.lstsq(x, torch.tensor(rows.filter(regex="^h_").to_numpy())).solution.float()
    wide.model.layers[1].register_forward_hook(
        lambda _m, _i, x: torch.cat([x[..., :64], x[..., :64] @ read], -1)
    )

    player = seat(run, hooks.load(wide, engine.tokenizer))
    copies = [player.transcripts.ending(run.history, i).query() for i in range(60)]
    held = np.stack([reading.resid[1, 64:] for reading in player.engine.read(copies)])
    truth = rows.groupby("game").last().filter(regex="^h_")[:60].to_numpy()
    assert np.corrcoef(held.ravel(), truth.ravel())[0, 1] > 0.9

    pairs = interchange_pairs(run.history, 40, lag=1, swap=False, seed=0)
    subspace = Subspace(np.eye(68)[64:], np.random.default_rng(0).normal(size=(19, 4, 68)), 0.9)
    unread = dict.fromkeys([("answer", 1), ("span", 1)], subspace)
    table = patched(run, player, pairs, unread, patching.grid(["answer", "span"], [1]))
    assert slopes(table, ["patch"], seed=0).set_index("patch").slope["text"] > 0.9

    def patch(games, cells):
        some = pairs.take(np.flatnonzero(np.isin(pairs.real.games, games)))
        return patched(run, player, some, unread, cells)

    found = Mediation(table, patch, last_layer=2, seed=0).test(dict.fromkeys(unread, 0.9))
    assert found["dominant"]["rest"] == pytest.approx(1, abs=1e-3)
    assert (
        claims.causally_used(run.fitted, Mediated(**found), claims.Claim("pass", "")).verdict
        == "fail"
    )


def test_colours_of_unequal_length_are_swapped_and_a_lone_flip_is_refused(tmp_path):
    prompt = Prompt.load("standard").model_copy(update={"green": "xqzj"})
    games = to_table(simulate(Random(), tiny.SHORT, games=60), tiny.SHORT, agent="random")
    model = {"model": tiny.model(), "tokenizer": tiny.tokenizer()}
    run = Run.open(
        study.play(out=tmp_path, replay=games, prompt=prompt, game=tiny.SHORT, **model)["run"]
    )
    found = study.patch(run, **model)
    assert found["pairing"] == "swap"
    assert found["calibration"]["slope"] == pytest.approx(found["text"]["slope"], abs=1e-5)

    player = seat(run, reload(run, Reloading(**model)))
    pairs = interchange_pairs(run.history, 5, lag=1, swap=False, seed=0)
    before = player.engine.network.tokens_computed
    with pytest.raises(ValueError, match=f"Game {pairs.real.games[0]} and its .* not aligned"):
        patched(run, player, pairs, {}, patching.grid(["answer"], [0]))
    assert player.engine.network.tokens_computed == before


def test_places_are_the_tokens_that_a_run_read(finished):
    run = Run.open(finished["run"])
    game = int(run.history.rounds.argmax())
    places = seat(run, reload(run, Reloading())).transcripts.ending(run.history, game)
    for site in ("decision", "outcome"):
        expected = [len(run.tokens(site, game, t)) - 1 for t in range(1, 6)]
        assert getattr(places, site).tolist() == expected


@pytest.mark.parametrize("round", [2, -1])
def test_an_edit_does_the_same_in_play_as_in_a_replay(finished, round):
    run = Run.open(finished["run"])
    engine, games = reload(run, Reloading()), run.history.take(np.arange(6))
    edits = interventions.knockout(round, layers=[1], heads=[0, 3])
    shared = History.join(
        [x for [x] in interventions.replay_under(seat(run, engine), games, [edits])]
    )
    steps = seat(run, engine, edits=edits).play(replayed(games, run.settings.game, seed=0))
    played = History.join(
        sorted((x.history for step in steps for x in step), key=lambda x: x.games[0])
    )
    for name in ("sample_probs", "answer_probs"):
        assert_allclose(getattr(shared, name), getattr(played, name), atol=1e-5)
        assert np.nanmax(np.abs(getattr(shared, name) - getattr(games, name))) > 1e-3


@pytest.mark.parametrize(("round", "column"), [(1, 0), (-1, 3)])
def test_a_round_that_is_blocked_everywhere_has_no_say(climbed, round, column):
    run = Run.open(climbed["run"])
    games = run.history.take(
        np.flatnonzero((run.history.rounds == 4) & (run.history.outcomes[:, column] >= 0))
    )
    flips = games.take(np.arange(len(games.games)))
    flips.outcomes[:, column] ^= 1
    player, edits = (
        seat(run, reload(run, Reloading())),
        interventions.knockout(round, layers=range(3), heads=None),
    )
    real, other = (
        next(interventions.replay_under(player, x, [lambda _: [], edits])) for x in (games, flips)
    )
    free, blocked = (
        np.abs(a.answer_probs - b.answer_probs)[:, 3].max()
        for a, b in zip(real, other, strict=True)
    )
    assert blocked < 1e-5 < 0.1 < free


def test_steering_follows_its_dose_and_moves_omega(copy):
    result = study.steer(copy, toward="c", doses=[-1, 0, 1], layer=2, games=GAMES)
    down, zero, up, *randoms = result["conditions"]
    assert zero["distance"] < 1e-5
    assert down["shift"] < 0 and up["shift"] == pytest.approx(result["predicted"], rel=0.3)
    assert max(abs(row["shift"]) for row in randoms) < up["shift"] / 2
    assert np.argmax(up["change"]["omega_f"]) == 2
    assert "moves ω_f of C from 0.25" in printed(result).splitlines()[0]


def test_erasure_takes_the_evidence_away_and_random_erasure_does_not(copy):
    result = study.erase(copy, layers="1-", games=GAMES)
    erased, random = (row["fit"]["evidence_gain"] for row in result["conditions"])
    assert erased < 0.05 * result["before"]["evidence_gain"] < 0.2 * random


def test_leace_leaves_nothing_for_a_linear_probe():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(500, 2))
    x = (y @ rng.normal(size=(2, 12)) + rng.normal(size=(500, 12))) * rng.lognormal(size=12) + 5
    edit = hooks.ProjectOut(layer=0, at=0, **leace(x, y, np.zeros(500))._asdict())
    erased = edit(torch.tensor(x).float(), np.zeros(500)).numpy()
    assert len(edit.directions) == 2
    assert np.abs(np.corrcoef(erased.T, y.T)[:12, 12:]).max() < 1e-4


@drawing("causal-intervention")
def test_blocking_the_last_round_moves_beta_and_is_reported(copy):
    result = json_of("knockout", copy, "--round", -1, "--games", GAMES)
    assert result["conditions"][0]["change"]["beta_interval"][1] < -0.1
    assert (
        result["conditions"][1]["reached"] < result["conditions"][0]["reached"] == result["answers"]
    )
    assert result["over_control"]["beta_interval"][1] < 0
    assert "no single leak describes" in " ".join(describe_intervention(Intervention(**result)))

    def silence(places):
        return [hooks.Ablate(layer=0, at=places.outcome, hook="attn_out")]

    own = study.intervene(copy, "<b>mine</b>", silence, silence, games=GAMES, free=True)
    assert own["over_control"]["omega_f"] == [0] * 4 and own["conditions"][0]["distance"] is None
    study.steer(copy, toward=".4,.4,.1,.1", doses=[1], games=10)
    page = page_of(study.report(copy))
    assert "Blocking the last round in layers 0–2 moves β from" in page
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and "Steering toward (0.4" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["patch", "--layers", "1-3"], "no layer 3"),
        (["patch", "--layers", "first"], "Write layers as"),
        (["patch", "--site", "rules"], "Unknown site 'rules'"),
        (["patch", "--lag", "-1"], "lag must be at least 0"),
        (["patch", "--lag", "0", "--site", "decision"], "no decision follows"),
        (["knockout", "--head", "4"], "no head 4"),
        (["knockout", "--round", "7"], "no round 7"),
        (["knockout", "--control-round", "7"], "no round 7. --control-round"),
        (["steer", "--site", "outcome", "--layer", "2"], "Nothing reads layer 2"),
        (["steer", "--toward", "E"], "one of A, B, C, D"),
        (["steer", "--layer", "9"], "no layer 9"),
        (["erase", "--games", "5"], "at least 10 games"),
    ],
)
def test_what_does_not_exist_is_refused_before_the_model_is_loaded(climbed, words, message):
    result = command(*words, climbed["run"])
    assert result.exit_code == 2 and message in result.stderr and "Loading" not in result.stderr
