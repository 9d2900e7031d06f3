"""The run folder: resuming, refusing, and reading."""

import errno
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import tiny
from drawing import drawing
from reading import STORED, page_of, snapshot
from tiny import FINISHED

from beliefprobe import probes, study
from beliefprobe.study import Run
from beliefprobe.study.analyses.privilege.forms import read_attended
from beliefprobe.study.store.files import locked
from beliefprobe.tasks import Game


def assert_same_run(ours, theirs):
    pd.testing.assert_frame_equal(ours.games, theirs.games, rtol=1e-4)
    for site in ("decision", "outcome", "answer"):
        assert tiny.distance(ours.activations(site, 1), theirs.activations(site, 1)) < 1e-4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks once loaded, to be killed many times")
def test_a_run_killed_at_random_moments_loses_and_repeats_nothing(
    model_folder, finished, tmp_path, tmp_path_factory
):
    program = f"""
import gc, os, sys
from beliefprobe import study
from beliefprobe.tasks import Game

def play(out, games):
    study.play({str(model_folder)!r}, out, games=games, game=Game(max_rounds=5),
               dtype="float32", device="cpu", batch_size=1)

play({str(tmp_path_factory.mktemp("first"))!r}, 1)  # So that no child has to import anything.
gc.freeze()
for _ in sys.stdin:
    if (child := os.fork()) == 0:
        play({str(tmp_path)!r}, 60)
        os._exit(0)
    print(child, flush=True)
    os.waitpid(child, 0)
    print("ended", flush=True)
"""
    rng, stored, pipe = random.Random(0), {}, subprocess.PIPE

    def shards():
        return list(tmp_path.glob("shards/0*"))

    # A fork does not survive a pool of threads that has been used.
    unthreaded = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    options = {"stdin": pipe, "stdout": pipe, "text": True, "bufsize": 1, "env": unthreaded}
    with subprocess.Popen([sys.executable, "-c", program], **options) as parent:
        for _ in range(20):
            before, deadline = len(shards()), time.monotonic() + 120
            parent.stdin.write("go\n")
            child = int(parent.stdout.readline())
            while len(shards()) == before and time.monotonic() < deadline:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.01))
            os.kill(child, signal.SIGKILL)
            assert parent.stdout.readline() == "ended\n"
            stored = {shard: snapshot(shard) for shard in shards()} | stored
    done = len(Run.open(tmp_path).finished)
    assert 20 <= done < 60
    with pytest.raises(ValueError, match=f"{done} of its 60 games"):
        study.fit(tmp_path)

    assert study.play(model_folder, tmp_path, **FINISHED)["new_games"] == 60 - done
    assert stored == {shard: snapshot(shard) for shard in stored}
    assert_same_run(Run.open(tmp_path), Run.open(finished["run"]))


def test_two_launched_processes_play_the_same_games_as_one(model_folder, finished, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"launch --multi_gpu --num_processes 2 --main_process_port {port} -m beliefprobe.study"
    options = "--games 60 --setting max_rounds=5 --dtype float32 --device cpu --json"
    words = [*launch.split(), "play", model_folder, "--out", tmp_path, *options.split()]
    done = subprocess.run(
        [Path(sys.executable).with_name("accelerate"), *words], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    result, run = json.loads(done.stdout), Run.open(tmp_path)
    assert (result["processes"], result["new_games"]) == (2, 60)
    shares = [set(pd.read_parquet(x).game % 2) for x in tmp_path.glob("shards/*/games.parquet")]
    assert all(len(share) == 1 for share in shares)
    assert_same_run(run, Run.open(finished["run"]))


def test_added_games_make_the_same_run_and_set_its_analyses_aside(model_folder, finished, tmp_path):
    study.play(model_folder, tmp_path, **FINISHED | {"games": 40})
    study.controls(tmp_path, only=["untrained", "flips"])
    study.fit(stale := Run.open(tmp_path))
    fit = (tmp_path / "fit/summary.json").read_bytes()
    assert study.play(model_folder, tmp_path, **FINISHED | {"games": None})["games"] == 40

    assert study.play(model_folder, tmp_path, **FINISHED)["new_games"] == 20
    run, whole = Run.open(tmp_path), Run.open(finished["run"])
    assert run.analysis("fit") is None and run.controls() == []
    assert (tmp_path / "earlier/1/fit/summary.json").read_bytes() == fit
    with pytest.raises(ValueError, match="Games were added"):
        stale.store("fit", whole.analysis("fit"))
    study.controls(tmp_path, only=["untrained", "flips"])
    assert_same_run(Run.open(tmp_path), whole)
    assert_same_run(Run.open(tmp_path).control("untrained"), whole.control("untrained"))
    pd.testing.assert_frame_equal(Run.open(tmp_path).flips(), whole.flips(), atol=1e-4)


def test_too_many_games_can_be_taken_back(model_folder, copy, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("beliefprobe.study.record.play.record", Mock(side_effect=KeyboardInterrupt))
        study.play(model_folder, copy, **FINISHED | {"games": 600})
    assert study.play(model_folder, copy, **FINISHED)["new_games"] == 0
    assert Run.open(copy).require_complete().settings.games == 60


def test_a_replay_can_go_on_to_more_of_its_games(model_folder, finished, tmp_path):
    for games in (5, 8):
        result = study.play(model_folder, tmp_path, replay=finished["run"], games=games)
    assert result["new_games"] == 3


@drawing(rendered=False)
def test_chosen_layers_and_sites_keep_their_numbers_and_scores(organism, climbed, tmp_path):
    options = {"games": 150, "hooks": ["z"], "dtype": "float32", "attention": False}
    study.play(organism["model"], tmp_path, layers="0-/2", sites=["decision"], **options)
    study.probe(tmp_path, targets=["h"])
    study.probe(tmp_path, targets=["h"], sites=["answer"], hook="z")
    study.kernel(tmp_path, flips=1)
    assert {x["layer"] for x in study.patch(tmp_path, pairs=10)["slopes"]} == {0, 2}
    part, whole = Run.open(tmp_path), Run.open(climbed["run"])
    assert part.sites() == ["decision", "answer"] and not part.manifest.subject.attention_layers
    for name, hook, keys, score in [
        ("probe", "resid_post", ["site", "target", "layer"], "r2"),
        ("probe", "z", ["site", "target", "layer", "head"], "r2"),
        ("kernel", "resid_post", ["layer"], "variance"),
    ]:
        ours, theirs = (
            x.analysis(name, hook=hook).tables["layers"].set_index(keys)[score]
            for x in (part, whole)
        )
        assert set(ours.index.get_level_values("layer")) == {0, 2}
        np.testing.assert_allclose(ours, theirs[ours.index], atol=2e-3)
    rows = part.targets("answer")
    assert probes.sweep(part.layers("answer"), rows.h_A, rows.game).layer.tolist() == [0, 2]
    assert "the best of the stored layers, 0, 2" in part.claims().sentence["decodable"]
    changes = [x["value"] for x in study.compare(whole, part)["probes"] if x["run"] == "change"]
    np.testing.assert_allclose(changes, 0, atol=2e-3)
    with pytest.raises(ValueError, match="stored layers 0, 2, not 1"):
        part.activations("answer", 1)
    with pytest.raises(ValueError, match="no activations at the outcome token"):
        study.probe(tmp_path, sites=["outcome"])


def test_a_sweep_lets_go_of_each_layer_before_the_next_but_one(finished):
    run, alive = Run.open(finished["run"]), []

    def layers():
        for _ in range(5):
            assert sum(ref() is not None for ref in alive) <= 1
            alive.append(weakref.ref(x := run.activations("answer", 0)))
            yield x

    rows = run.targets("answer")
    assert len(probes.sweep(layers(), rows.h_A, rows.game)) == 5


def test_a_full_disk_is_named_and_loses_nothing(model_folder, finished, tmp_path, monkeypatch):
    writes, fsync = count(), os.fsync

    def filling(file):
        if next(writes) > 7:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(file)

    with monkeypatch.context() as patched, pytest.raises(OSError, match=r"shards.*No space left"):
        patched.setattr(os, "fsync", filling)
        study.play(model_folder, tmp_path, batch_size=8, **FINISHED)
    done = len(Run.open(tmp_path).finished)
    assert done and not list(tmp_path.rglob(".partial*"))
    assert study.play(model_folder, tmp_path, **FINISHED)["new_games"] == 60 - done
    assert_same_run(Run.open(tmp_path), Run.open(finished["run"]))


def test_two_analyses_at_once_both_keep_their_results(copy):
    with locked(copy), ThreadPoolExecutor(2) as pool:  # As while `controls` records.
        list(
            pool.map(lambda x: study.probe(copy, sites=["outcome"], targets=[x]), ["dh", "entropy"])
        )
    assert {"h", "dh", "entropy"} <= set(Run.open(copy).analysis("probe").tables["best"].target)


def test_a_half_written_shard_is_played_again(model_folder, finished, copy):
    shard = min((copy / "shards").iterdir())
    (shard / "tensors.safetensors").write_bytes(b"half")
    with pytest.raises(ValueError, match=f"{shard.name}.*damaged"):
        Run.open(copy).activations("answer", 0)
    shard.rename(shard.with_name(f".partial-{shard.name}"))
    assert 0 < study.play(model_folder, copy, **FINISHED)["new_games"] < 60
    assert_same_run(Run.open(copy), Run.open(finished["run"]))


def test_the_same_call_again_changes_nothing(model_folder, copy):
    study.report(copy)  # Now its figures are blank, as those of the next call will be.
    before = snapshot(copy)
    assert study.run(model_folder, copy, games=60, game=tiny.SHORT)["play"]["tokens"] == 0
    assert snapshot(copy) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0, not 1"),
        ({"games": 59}, "games is 60, not 59"),
        ({"layers": "1"}, "layers are all, not .1"),
        ({"game": Game(max_rounds=6)}, "game.max_rounds is 5, not 6"),
        ({"prompt": "urns"}, "the prompt's rules differs"),
        ({"dtype": "bfloat16"}, "dtype is float32, not bfloat16"),
        ({"hooks": ["z"]}, "hooks is .., not ..z"),
        ({"chat": False}, "chat is True, not False"),
    ],
)
def test_other_settings_are_refused_by_name(model_folder, copy, change, message):
    before = snapshot(copy)
    with pytest.raises(FileExistsError, match=message):
        study.play(model_folder, copy, **FINISHED | change)
    assert snapshot(copy) == before


def test_other_weights_under_the_same_name_are_refused(tmp_path):
    study.play(tiny.model(seed=0), tmp_path, tokenizer=tiny.tokenizer(), games=1)
    with pytest.raises(FileExistsError, match="weights differ"):
        study.play(tiny.model(seed=1), tmp_path, tokenizer=tiny.tokenizer(), games=1)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_of_other_things_is_left_alone(model_folder, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises((FileExistsError, ValueError), match=r"holds no run|not the manifest"):
        study.play(model_folder, tmp_path)
    assert snapshot(tmp_path) == {Path(name): b"{}"}


def test_a_second_writer_is_refused(model_folder, copy):
    with locked(copy), pytest.raises(BlockingIOError, match="Another command"):
        study.play(model_folder, copy, **FINISHED)


def test_the_disk_estimate_is_close_and_comes_first(model_folder, finished, tmp_path, monkeypatch):
    shards = Run.open(finished["run"]).path.glob("shards/*/*.safetensors")
    size = sum(path.stat().st_size for path in shards)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=0.9 * size))
    with pytest.raises(OSError, match="60 games need about"):
        study.play(model_folder, tmp_path / "new", **FINISHED)
    assert not (tmp_path / "new").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=1.5 * size))
    assert study.play(model_folder, tmp_path / "new", **FINISHED)["games"] == 60


def test_a_game_longer_than_the_context_is_refused_first(tmp_path):
    model = tiny.model("gpt2", n_positions=300)
    with pytest.raises(ValueError, match=r"15 rounds takes \d+ tokens.*holds 300"):
        study.play(model, tmp_path / "new", tokenizer=tiny.tokenizer())
    assert not (tmp_path / "new").exists()


def test_a_model_folder_can_name_its_prompt(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "beliefprobe.json").write_text('{"prompt": "urns"}')
    study.play(folder, tmp_path / "run", games=1)
    assert "urns" in Run.open(tmp_path / "run").settings.prompt.rules


def test_a_newer_format_is_refused(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format_version": 7}))
    with pytest.raises(ValueError, match="format version 7; upgrade"):
        Run.open(copy)


@pytest.mark.parametrize("site", ["decision", "outcome", "answer"])
def test_targets_and_activations_share_their_rows(finished, site):
    run = Run.open(finished["run"])
    np.testing.assert_array_equal(
        run.targets(site)[["game", "round"]], run.readouts(site)[["game", "round"]]
    )
    assert run.activations(site, 1).shape == (len(run.targets(site)), 32)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda run: run.activations("final", 0), "Unknown site"),
        (lambda run: run.activations("answer", 2), "layers 0 to 1"),
        (lambda run: run.activations("answer", 0, hook="q"), "Unknown hook"),
        (lambda run: run.activations("answer", 0, hook="mlp_out"), "--hook mlp_out"),
        (lambda run: run.activations("answer", 0, head=0), "only z has heads"),
        (lambda run: run.control("twins").activations("decision", 0), "Nothing was read"),
        (lambda run: run.tokens("answer", 0, 9), "no answer readout in round 9"),
    ],
)
def test_reading_what_is_not_there_is_refused(finished, read, message):
    with pytest.raises(ValueError, match=message):
        read(Run.open(finished["run"]))


def test_a_refit_that_changes_beta_outdates_the_probes(copy):
    assert Run.open(copy).analysis("probe")
    summary = json.loads((copy / "fit/summary.json").read_text())
    next(iter(summary["agents"].values()))["beta"] = 0.4
    (copy / "fit/summary.json").write_text(json.dumps(summary))
    assert Run.open(copy).analysis("probe") is None


@drawing(rendered=False)
def test_a_run_of_format_2_opens_whole(tmp_path):
    folder = shutil.copytree(STORED / "format-2", tmp_path / "run")
    run = Run.open(folder)
    assert run.controls() == ["irrelevant", "untrained", "twins"] and len(run.flips())
    x = run.control("untrained").activations("answer", 1, hook="z")
    assert x.shape == (len(run.targets("answer")), 2, 4)
    probe = probes.load(folder / "saved" / "answer-h-resid_post.safetensors")
    assert probe.predict(run.activations("answer", 1), rounds=3).shape == (len(x), 4)
    page = page_of(study.report(folder))
    for part in (
        "Turning a GREEN",
        "Single heads",
        "Across layers",
        "text itself",
        "Blocking round",
    ):
        assert part in page


def test_a_run_of_format_5_and_an_experiment_of_format_2_open_whole():
    run = Run.open(STORED / "format-5")
    run.verify()
    assert run.manifest.subject.identity.config["hidden_size"] == 8 and len(run.flips())
    assert run.control("untrained").activations("answer", 1).shape == (30, 8)
    assert read_attended(run.attended)[0].tokens.text.nunique() == 10
    made = run.analysis("probe").provenance
    assert made.parts["answer h"].version == 2 and made.rests_on == {"fit": run.fit["beta"]}
    order = study.Experiment.open(run.path.with_name("experiments-2") / "order").require_complete()
    assert len(order.stage("lists").read(0, "orders")) and order.results.summary["games"] == 1


@drawing()
def test_a_run_of_format_4_opens_whole(tmp_path):
    folder = shutil.copytree(STORED / "format-4", tmp_path / "run")
    run = Run.open(folder)
    assert run.layers("answer").numbers == [1] and run.sites() == ["answer"]
    assert run.activations("answer", 1).shape == (len(run.states("answer")), 8)
    page = page_of(study.report(folder))
    assert "Log-likelihood (BIC)" in page and "Ridge probes" in page


@drawing(rendered=False)
def test_a_run_of_format_3_opens_whole(tmp_path):
    folder = shutil.copytree(STORED / "format-3", tmp_path / "run")
    run = Run.open(folder)
    traces = run.traces("answer")
    assert (len(traces), set(traces.ending)) == (72, {"stated", "none"})
    assert run.control("untrained").stage("answer", 2)[1].shape == (72, 8)
    page = page_of(study.report(folder))
    for part in ("So it seems.", "In the thought before an answer", "The shift from base"):
        assert part in page
