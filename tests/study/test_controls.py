"""Replays, flips, twins and control networks, against plain passes over their tokens."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tiny
from command_line import json_of
from drawing import drawing
from numpy.testing import assert_allclose
from reading import page_of
from tiny import FINISHED, distance, plain_pass

from beliefprobe import hooks, study
from beliefprobe.study import Run
from beliefprobe.tasks import Game, Prompt, simulate, to_table
from beliefprobe.tasks.buttons.counterfactuals import flipped
from beliefprobe.tasks.buttons.history import RED
from beliefprobe.tasks.buttons.samplers import Random
from beliefprobe.tasks.episodes import flip_places

SHOWN = ["game", "round", "available", "choice", "outcome", "biased"]


def presses(table):
    return table.query("phase == 'sample'")[SHOWN].fillna("").reset_index(drop=True)


def play(model, out, **options):
    options = {"tokenizer": tiny.tokenizer(), "game": tiny.SHORT} | options
    return Run.open(study.play(model, out, **options)["run"])


def test_a_model_that_replays_its_own_run_repeats_it(finished, model_folder, tmp_path):
    study.play(model_folder, tmp_path, replay=finished["run"], dtype="float32")
    ours, theirs = Run.open(tmp_path), Run.open(finished["run"])
    pd.testing.assert_frame_equal(ours.games, theirs.games, rtol=1e-4)
    assert distance(ours.activations("decision", 1), theirs.activations("decision", 1)) < 1e-4


@drawing(rendered=False)
def test_a_table_is_replayed_under_its_own_numbers(tmp_path):
    study.simulate("Humans", tmp_path / "t.csv", games=30, game=tiny.SHORT)
    table = pd.read_csv(tmp_path / "t.csv").query("game >= 10")
    run = play(tiny.model(), tmp_path / "run", replay=table)
    assert presses(run.games).to_numpy().tolist() == presses(table).to_numpy().tolist()
    assert "were replayed" in page_of(study.report(run))
    with pytest.raises(FileExistsError, match="replay is"):
        play(tiny.model(), tmp_path / "run", replay=tmp_path / "t.csv", games=20)
    with pytest.raises(ValueError, match="30 games to replay, not 31"):
        play(tiny.model(), tmp_path / "more", replay=tmp_path / "t.csv", games=31)


def test_several_agents_are_replayed_in_turn_unless_they_share_their_deals(tmp_path):
    def table(name, seed):
        return to_table(simulate(Random(), tiny.SHORT, games=5, seed=seed), tiny.SHORT, agent=name)

    with pytest.raises(ValueError, match="a and b were dealt the same games"):
        play(tiny.model(), tmp_path, replay=pd.concat([table("a", 0), table("b", 0)]))
    run = play(tiny.model(), tmp_path, replay=pd.concat([table("a", 0), table("b", 1)]))
    assert run.finished == list(range(10))


@pytest.mark.parametrize(("family", "forks"), [("llama", True), ("llama", False), ("bloom", True)])
def test_a_flips_effect_is_that_of_replaying_the_flipped_game(tmp_path, family, forks, device):
    model = tiny.model(family).to(device)
    run = play(model, tmp_path / "run", games=4, forks=forks)
    study.controls(run, only="flips", model=model, tokenizer=tiny.tokenizer(), batch_size=3)
    games, columns = flip_places(run.history, 2, seed=0)
    flips = flipped(run.history, games, columns)
    flips.games[:] = range(len(games))
    again = play(model, tmp_path / "flips", replay=to_table(flips, tiny.SHORT, agent="x")).history

    expected = []
    for i, t in np.argwhere(flips.asked):
        change = np.log(again.answer_probs[i, t] / run.history.answer_probs[games[i], t])
        button, sign = flips.choices[i, columns[i]], flips.outcomes[i, columns[i]] == RED
        effect = (change[button] - np.delete(change, button).mean()) * (1 if sign else -1)
        expected.append([games[i], columns[i] + 1, t + 1, effect])
    assert_allclose(run.flips(), expected, atol=1e-4)
    assert run.flips().effect.abs().max() > 0.01


def test_a_counterfactual_computes_only_the_tokens_from_where_it_differs(tmp_path):
    model, options = tiny.model(), {"tokenizer": tiny.tokenizer(), "flips": 5}
    run = play(model, tmp_path / "run", games=12, game=Game(max_rounds=8, occlusion="none"))
    tokens = study.controls(run, only=["flips", "twins"], model=model, **options)["tokens"]

    def prefixes(run, mask):
        texts = (run.tokens("answer", run.history.games[i], t + 1) for i, t in np.argwhere(mask))
        return [tuple(text[:n]) for text in texts for n in range(1, len(text) + 1)]

    flips = flipped(run.history, *flip_places(run.history, 5, seed=0))
    flips.games[:] = range(len(flips.games))
    table, twins = to_table(flips, run.settings.game, agent="x"), run.control("twins")
    replay = play(model, tmp_path / "flips", replay=table, game=run.settings.game)
    read = prefixes(replay, flips.asked) + prefixes(twins, twins.history.asked)
    assert tokens == len(set(read)) < len(read) / 4


def test_each_control_holds_its_own_networks_activations(finished, model_folder):
    run, engine = Run.open(finished["run"]), hooks.load(model_folder, dtype="float32")
    for name in ("twins", "irrelevant", "untrained"):
        control = run.control(name)
        game, round, _ = control.readouts("answer").iloc[-1]
        tokens = control.tokens("answer", game, round)
        trained = plain_pass(engine.model, tokens)[0][1, -1]
        assert (distance(control.activations("answer", 1)[-1], trained) < 1e-4) == (
            name != "untrained"
        )
        assert (tokens == run.tokens("answer", game, round)) == (name == "untrained")
        assert ("spelling" in engine.tokenizer.decode(tokens)) == (name == "irrelevant")


def test_controls_resume_and_more_flips_add_to_those_stored(copy):
    run = Run.open(copy)
    few, stored = run.flips(), run.control("untrained").activations("outcome", 1)
    shutil.rmtree(min((copy / "controls/untrained/shards").iterdir()))
    assert run.control("untrained") is None
    study.controls(copy, flips=3)
    assert distance(run.control("untrained").activations("outcome", 1), stored) < 1e-4
    pd.testing.assert_frame_equal(run.flips().merge(few), few)
    assert len(run.flips()) > len(few) and study.controls(copy, flips=3)["tokens"] == 0


def test_half_a_control_from_other_random_weights_is_started_again(copy):
    shards = sorted((copy / "controls/untrained/shards").iterdir())
    shutil.rmtree(shards[0])
    (shards[1] / "tensors.safetensors").write_bytes(b"of another network")
    (copy / "controls/untrained/weights_hash").write_text("other")
    study.controls(copy)
    assert np.isfinite(Run.open(copy).control("untrained").activations("answer", 0)).all()


def test_controls_of_other_games_or_weights_are_refused(copy, model_folder, tmp_path):
    with pytest.raises(ValueError, match="weights are not those"):
        study.controls(copy, flips=3, model=tiny.model(seed=1), tokenizer=tiny.tokenizer())
    with pytest.raises(ValueError, match="tokenizer or template is not"):
        study.controls(copy, flips=3, model=tiny.model(), tokenizer=tiny.tokenizer("spm"))
    shutil.rmtree(other := copy / "controls/untrained")
    study.play(model_folder, other, games=60, game=tiny.SHORT, seed=1)
    with pytest.raises(ValueError, match="of other games"):
        study.probe(copy)


def test_a_run_without_controls_gains_them_when_repeated(model_folder, finished, tmp_path):
    with drawing("probe", rendered=False):
        bare = study.run(model_folder, tmp_path, controls=False, **FINISHED)
    assert (bare["claims"]["beyond_baselines"], bare["kernel"]) == ("not_run", None)
    study.controls(tmp_path, only=["untrained", "irrelevant"])
    study.probe(tmp_path)
    assert study.run(model_folder, tmp_path, **FINISHED)["probe"] == finished["probe"]
    assert len(study.fit(tmp_path)["agents"]) == 1


@drawing("probe", rendered=False)
def test_a_run_goes_on_if_an_untrained_copy_does_not_fit(copy, model_folder, monkeypatch, capsys):
    shutil.rmtree(copy / "controls/untrained")
    monkeypatch.setattr("beliefprobe.hooks.loading.load.free_memory", lambda _: 0)
    result = study.run(model_folder, copy, games=60, game=tiny.SHORT)
    assert result["claims"]["beyond_baselines"] == "not_run"
    assert "An untrained copy of the model needs" in capsys.readouterr().err


@drawing()
def test_the_attentional_kernel_of_uniform_attention_is_flat(tmp_path):
    model = tiny.model()
    for block in model.model.layers:
        block.self_attn.q_proj.weight.data.zero_()
    run = play(model, tmp_path / "run", games=30)
    options = {"model": model, "tokenizer": tiny.tokenizer(), "figure": tmp_path / "k.pdf"}
    found = study.kernel(run, layer=1, **options)["attentional"]
    assert_allclose([row["value"] for row in found["lags"]], 1, rtol=1e-5)
    assert found["leak"] == pytest.approx(0, abs=1e-4)
    assert (tmp_path / "k.pdf").read_bytes().startswith(b"%PDF")


@drawing("probe-transfer")
def test_transfer_across_wordings_needs_the_same_model(copy, model_folder, tmp_path):
    urns = play(
        model_folder, tmp_path / "urns", replay=copy, prompt=Prompt.load("urns"), dtype="float32"
    )
    matrices = json_of("transfer", copy, urns.path, "--layer", 1)["matrices"]
    assert matrices["wordings"][0]["train"] == str(copy)
    sizes = {axis: len(rows) for axis, rows in matrices.items()}
    assert sizes == {"layers": 4, "rounds": sizes["rounds"], "sites": 9, "wordings": 4}
    swept = Run.open(copy).analysis("probe").tables["layers"].query("target == 'h'")
    assert_allclose([x["r2"] for x in matrices["layers"][::3]], swept.query("site == 'answer'").r2)
    assert "Across wordings" in page_of(study.report(copy))
    with pytest.raises(ValueError, match="other weights"):
        study.transfer(copy, play(tiny.model(seed=1), tmp_path / "other", games=10))


def test_a_target_of_ones_own_gets_every_control(copy):
    own = {"lead": lambda table: table.h_A - table.h_B}
    own["same"] = lambda table: own["lead"](table).sort_values()
    *_, lead, same = study.probe(copy, sites="outcome", targets=[], own_targets=own)["best"]
    assert same["r2"] == pytest.approx(lead["r2"])
    assert lead["gain_untrained"] == pytest.approx(lead["r2"] - lead["untrained"])


def test_a_run_without_forks_is_probed(tmp_path):
    run = play(tiny.model(), tmp_path, games=200, forks=False, game=Game(), prompt="terse")
    assert study.probe(run, sites="answer", targets="h")["best"]
