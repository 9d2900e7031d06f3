"""Each task through the whole pipeline: organisms that pass, and random networks that do not."""

import json
import shutil
from pathlib import Path

import coin
import numpy as np
import pytest
from command_line import command, json_of
from drawing import drawing
from numpy.testing import assert_allclose, assert_array_equal

from beliefprobe import study
from beliefprobe.errors import InputError
from beliefprobe.study import Run
from beliefprobe.tasks import Game

STORED = Path(__file__).with_name("stored")
UPPER = ("beyond_baselines", "order_sensitive", "causally_used")
LENGTHS = {"min_rounds": 4, "max_rounds": 6}


@pytest.fixture(scope="module")
def watcher(once, own_run):
    recipe = {"task": "watch", "beta": 0.25, "steps": 700, "game": LENGTHS | {"buttons": 3}}
    taught = json.loads(once("watcher", lambda folder: study.organism(folder, **recipe))[1])
    return own_run("watcher", drawing(rendered=False)(study.run), taught["model"], games=160)


@pytest.fixture(scope="module")
def filterer(once, own_run):
    recipe = {"task": "hmm", "steps": 250, "game": {"min_rounds": 6, "max_rounds": 9}}
    taught = json.loads(once("filterer", lambda folder: study.organism(folder, **recipe))[1])
    return own_run("filterer", drawing(rendered=False)(study.run), taught["model"], games=60)


def test_a_watchers_planted_leak_passes_every_rung(watcher):
    run = Run.open(watcher["run"])
    assert set(watcher["claims"].values()) == {"pass"}
    assert (run.fitted.memory, run.agent.beta) == ("evidence", pytest.approx(0.25, abs=0.03))
    lags = run.analysis("kernel").tables["lags"].query("kernel == 'behavioural'")
    assert_allclose(lags.value, lags.fitted, atol=0.1)
    page = Path(watcher["report"]).read_text(encoding="utf-8")
    assert "The model infers the biased button" in page and "choose the memory “evidence”" in page
    assert "overview" in study.pictures(run) and watcher["patch"]["keeping"]["pairs"] >= 10


def test_a_prediction_has_a_row_for_each_game_round_and_button(watcher):
    run = Run.open(watcher["run"])
    rows, whole, keys = (
        run.targets("prediction"),
        run.targets("outcome"),
        ["game", "round", "button"],
    )
    assert rows[keys].equals(run.readouts("prediction")[keys])
    assert len(rows) == len(run.activations("prediction", 0)) == 3 * run.history.rounds.sum()
    assert_array_equal(rows.h[rows.button == "B"], whole.h_B)
    assert len({tuple(run.tokens("prediction", 0, 2, button)) for button in "ABC"}) == 3


def test_a_contest_names_the_planted_latent_in_either_order(watcher, tmp_path):
    run = shutil.copytree(watcher["run"], tmp_path / "run")
    with drawing("contest", rendered=False):
        found = json_of("contest", run, "--latent", "leak=0.25", "--latent", "leak=0.6")
    assert found["winner"] == found["held"]["winner"] == found["used"]["winner"] == "leak=0.25"
    assert study.contest(run, latents=["leak=0", "h"], patch=False)["winner"] == "h"
    assert study.contest(run, latents=["h", "evidence"])["winner"] is None  # They are the same.
    assert "two different latents" in command("contest", run, "--latent", "h").stderr
    assert "from −1 to 1" in command("contest", run, "--latent", "h", "--latent", "leak=x").stderr


def test_the_ladder_takes_another_latent_and_leaves_that_of_h(watcher, tmp_path):
    run = Run.open(shutil.copytree(watcher["run"], tmp_path / "run"))
    assert run.claims("p").verdict["causally_used"] == "not_run"
    found = study.patch(run, target="p", sites="prediction")
    assert found["yardstick"] == "readout" and found["text"]["slope"] == pytest.approx(1, abs=0.3)
    assert "subspace that encodes p" in run.claims("p").sentence["causally_used"]
    assert run.claims().verdict.to_dict() == watcher["claims"]
    assert "The same for the latent p" in Path(study.report(run)["report"]).read_text("utf-8")


@drawing("causal-intervention", rendered=False)
def test_a_watcher_is_steered_erased_and_knocked_out(watcher, tmp_path):
    run = shutil.copytree(watcher["run"], tmp_path / "run")
    steered = study.steer(run, toward="B", doses=[1], layer=1, games=20)
    own, *random = (x["shift"] for x in steered["conditions"])
    assert own > 0.3 * steered["predicted"] and own > 2 * max(map(abs, random))
    erased = study.erase(run, layers="0-", sites="prediction", games=20)
    assert erased["conditions"][0]["distance"] > 2 * erased["conditions"][1]["distance"]
    assert study.knockout(run, round=1, games=20)["conditions"][0]["distance"] > 0.01
    assert set(study.transfer(run)["matrices"]) == {"layers", "rounds"}
    study.report(run)


def test_an_analysis_that_does_not_suit_the_task_says_so(watcher):
    for words in (["switching"], ["trace"], ["compare", watcher["run"]]):
        assert "is for runs of buttons" in command(*words, watcher["run"]).stderr


@drawing("causal-intervention", rendered=False)
def test_an_hmms_filter_comes_back_beyond_the_next_token_and_the_last_ones(filterer, tmp_path):
    claims, run = filterer["claims"], Run.open(shutil.copytree(filterer["run"], tmp_path / "run"))
    assert run.fitted.kappa_f.value == pytest.approx(1, abs=0.05)
    assert claims["beta_identified"] == "not_applicable"
    assert claims["beyond_baselines"] == claims["order_sensitive"] == "pass"
    assert {"gain_next_token", "gain_last_symbols"} <= set(filterer["probe"]["best"][0])
    assert run.analysis("patch").tables["pairs"].lag.min() == 1
    assert study.steer(run, doses=[1], games=10)["conditions"][0]["shift"] > 0
    study.report(run)


@pytest.mark.parametrize("task", ["watch", "hmm"])
def test_a_random_network_passes_nothing_above_decodable(task, model_folder, tmp_path, device):
    result = study.run(model_folder, tmp_path, task=task, games=40, game=LENGTHS, device=device)
    assert "pass" not in [result["claims"][name] for name in UPPER]


def test_a_watcher_reads_the_presses_of_any_sampler_or_table(model_folder, tmp_path):
    game, options = Game(hazard=0.1, **LENGTHS), {"task": "watch", "games": 12}
    study.simulate("greedy", tmp_path / "games.csv", games=12, game=game)
    study.play(model_folder, tmp_path / "a", presses="greedy", game=game, **options)
    study.play(model_folder, tmp_path / "b", replay=tmp_path / "games.csv", game=game, **options)
    one, other = (Run.open(tmp_path / name).history for name in "ab")
    assert_array_equal(one.biased_at, other.biased_at)
    assert_allclose(one.odds, other.odds, atol=1e-4)
    with pytest.raises(FileExistsError, match=r"task is watch, not buttons\."):
        study.play(model_folder, tmp_path / "a", games=12)
    with pytest.raises(InputError, match="--presses is for --task watch"):
        study.play(model_folder, tmp_path / "c", presses="greedy")


def test_a_run_of_ones_own_task_opens_and_reports_without_its_code(model_folder, tmp_path):
    file, folder = Path(shutil.copy(coin.__file__, tmp_path / "mine.py")), tmp_path / "run"
    given, code = ["--task", f"{file}:Coin", "--setting", "max_rounds=10"], file.read_text()
    result = json_of("run", model_folder, *given, "--games", 20, "--out", folder)
    assert json_of("patch", folder, *given[:2], "--layers", 0)["pairs"] == 10

    file.write_text(code.replace("2 * seen - 1", "seen"))
    assert "has changed since" in command("patch", folder, *given[:2]).stderr
    assert "other games than" in command("play", model_folder, *given, "--out", folder).stderr

    file.write_text("raise SystemExit('A run must never run this.')")
    run = Run.open(folder)
    assert run.claims().verdict.to_dict() == result["claims"]
    assert_array_equal(run.targets("outcome").total, run.history.seen.cumsum(1)[run.history.played])
    assert study.probe(run, targets="total")["best"] and study.kernel(run)["behavioural"]
    assert "the task Coin" in Path(study.report(run)["report"]).read_text(encoding="utf-8")
    assert "Give it again with --task" in command("patch", folder).stderr
    assert str(tmp_path / "mine") not in (folder / "manifest.json").read_text()


@pytest.mark.usefixtures("in_this_process")
def test_a_sweep_crosses_tasks(model_folder, tmp_path):
    shutil.copy(coin.__file__, tmp_path / "mine.py")
    (tmp_path / "study.toml").write_text(
        f"models = '{model_folder}'\ntasks = ['buttons', 'watch', 'hmm', 'mine.py:Coin']\n"
        "experiments = 'play'\n[game]\nmin_rounds = 3\nmax_rounds = 3\n[play]\ngames = 2"
    )
    planned = study.sweep(tmp_path / "study.toml", out=tmp_path / "out", dry_run=True)["jobs"]
    assert all(job["tokens"] > 0 for job in planned)
    study.sweep(tmp_path / "study.toml", out=tmp_path / "out")
    played = [Run.open(x.parent) for x in (tmp_path / "out").rglob("manifest.json")]
    assert sorted(x.settings.task for x in played) == ["Coin", "buttons", "hmm", "watch"]


@pytest.mark.parametrize("version", range(1, 6))
def test_an_old_run_opens_as_the_button_game(version):
    run = Run.open(STORED / f"format-{version}")
    assert (run.task.name, run.settings.game.hazard) == ("buttons", 0)
    assert len(run.targets("answer")) == len(run.activations("answer", run.manifest.layers[0]))


@pytest.mark.parametrize(("name", "column"), [("watch", "h"), ("own", "total")])
def test_a_stored_run_of_another_task_opens(name, column):
    run = Run.open(STORED / f"format-6-{name}")
    run.verify()
    rows = run.targets("prediction")
    assert len(rows) == len(run.activations("prediction", 0)) and np.ptp(rows[column]) > 0
    assert run.claims().verdict["decodable"] == "not_run"
