import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import tiny
from command_line import command
from huggingface_hub import constants

from beliefprobe import study, tasks
from beliefprobe.study.sweeps import slurm
from beliefprobe.study.sweeps.stamps import stamp_of

PLAYS = 'experiments = "play"\ndtype = "float32"\n[game]\nmax_rounds = 5\n[play]\ngames = 12\n'


@pytest.fixture
def write(model_folder, tmp_path):
    (tmp_path / "=tiny").symlink_to(model_folder)

    def study_file(text, models='["=tiny"]'):
        (tmp_path / "s.toml").write_text(f"models = {models}\n{text}")
        return tmp_path / "s.toml"

    return study_file


def jobs_of(path):
    return study.sweep(path, dry_run=True)["jobs"]


def test_a_job_keeps_its_folder_when_the_grid_grows_and_not_when_its_options_change(write):
    [first] = jobs_of(write(""))
    grid = 'prompts = ["standard", "urns"]\nseeds = [0, 1]\nexperiments = ["run", "anchor"]\n'
    jobs = jobs_of(write(grid + "[game]\nmax_rounds = [8, 15]\n[run]\ngames = 500"))
    assert [job["experiment"] for job in jobs] == ["run"] * 8 + ["anchor"] * 2
    assert len({job["job"] for job in jobs}) == 10
    [same] = [job for job in jobs if job["job"] == first["job"]]
    assert (same["prompt"], same["max_rounds"], same["seed"]) == ("standard", 15, 0)
    assert jobs_of(write("[run]\nforks = false"))[0]["job"] != first["job"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [1]", "seed: no such key; the nearest is seeds"),
        ("[run]\ngmaes = 1", "run: gmaes: no such key; the nearest is games"),
        ("[run.reasoning]\nmode = 'steps'\nbudgte = 9", "the nearest is budget"),
        ("[game]\nmax_round = [3]", "the nearest is max_rounds"),
        ("[slurm]\ngpu = 1", "the nearest is gpus"),
        ('[slurm]\npartition = "a\\necho b"', "slurm: partition: Slurm takes no line break"),
        ('[slurm]\nconstraint = "a\\r"', "slurm: constraint: Slurm takes no line break"),
        ("experiments = ['ancor']", "'anchor'"),
        ("[anchor]\nsentences = 4", "experiments does not list it"),
        ("seeds = []", "at least 1 item"),
        ("prompts = ['urn']", "neither a file nor one of"),
        ("trust_remote_code = true", "no such key"),
        (f"seeds = {list(range(10_001))}", "10,001 jobs"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_study_is_refused_before_any_job(write, tmp_path, text, message):
    done = command("sweep", write(text))
    assert done.exit_code == 2 and message in done.stderr and not (tmp_path / "runs").exists()


def test_a_dry_run_writes_nothing_and_comes_close(write, finished, tmp_path):
    text = 'experiments = ["run", "play", "anchor", "order"]\ndtype = "float32"\n'
    text += "[game]\nmax_rounds = 5\n"
    path = write(text + "[run]\ngames = 60\n[play]\ngames = 60", '["=tiny", "./missing"]')
    result = study.sweep(path, dry_run=True)
    whole, played, *others = result["jobs"]
    assert not (tmp_path / "runs").exists() and not result["ok"]
    assert [bool(job["refusal"]) for job in others] == [False] * 2 + [True] * 4
    tokens = finished["play"]["tokens"]
    assert 0.9 < played["tokens"] / tokens < 2
    assert 0.9 < whole["tokens"] / (tokens + finished["controls"]["tokens"]) < 2
    tensors = study.Run.open(finished["run"]).path.glob("shards/*/*.safetensors")
    assert played["disk_gb"] * 1e9 == pytest.approx(sum(x.stat().st_size for x in tensors), rel=0.2)
    assert "Still to do: about" in result._repr_html_()


@pytest.mark.parametrize(
    ("kind", "option", "message"),
    [
        ("anchor", "position = 99", "position must be 1 to 8"),
        ("anchor", "scale = inf", "finite"),
        ("order", "tolerance = 0", "tolerance must lie"),
        ("order", "rounds = 99", "2 to 15 rounds"),
        ("order", "rounds = 9\nmethod = 'exact'", "takes up to 7 items"),
    ],
)
def test_a_dry_run_names_an_option_that_the_command_would_refuse(write, kind, option, message):
    result = study.sweep(write(f"experiments = '{kind}'\n[{kind}]\n{option}"), dry_run=True)
    assert not result["ok"] and message in result["jobs"][0]["refusal"]


def test_a_failed_job_stops_no_other_and_finished_ones_are_skipped(
    write, tmp_path, in_this_process
):
    text = (
        'experiments = ["run", "order"]\n[game]\nmax_rounds = 4\n[order]\ngames = 2\nrounds = 2\n'
    )
    path = write(text + "[run]\ngames = 20\ncontrols = false", '["./missing", "=tiny"]')
    done = command("sweep", path, "--json")
    jobs = json.loads(done.stdout)["jobs"]
    assert done.exit_code == 1 and [x["status"] for x in jobs] == ["failed"] * 2 + ["done"] * 2
    table = pd.read_csv(tmp_path / "runs/s/results.csv").set_index("measure")
    assert set(table.model) == {"'=tiny"} and table.experiment["reversal"] == "order"
    run = study.Run.open(jobs[2]["run"])
    assert table.value["success"] == pytest.approx(run.fit["success"])
    assert table.verdict["uses_evidence"] == run.claims().verdict["uses_evidence"]

    in_this_process.clear()
    assert len(study.sweep(path).tables["results"]) == len(table)
    assert in_this_process == [job["job"] for job in jobs[:2]]

    study.play(tmp_path / "=tiny", run.path, games=21, game=run.settings.game)
    assert study.sweep(path, collect=True)["jobs"][2]["status"] == "waiting"


def test_a_study_gains_games_and_mends_a_folder_that_was_deleted(write, in_this_process):
    [job] = study.sweep(write(PLAYS))["jobs"]
    for games in ("15", "12"):
        more = study.sweep(write(PLAYS.replace("12", games)))["results"][0]
        assert (more["job"], more["measure"], more["value"]) == (job["job"], "games", 15)
    shutil.rmtree(job["run"])
    assert study.sweep(write(PLAYS), collect=True)["jobs"][0]["status"] == "waiting"
    assert study.sweep(write(PLAYS))["jobs"][0]["status"] == "done"


def test_a_copy_without_its_files_is_collected(write, tmp_path, in_this_process):
    shutil.copy(next(Path(tasks.__file__).parent.rglob("urns.toml")), tmp_path / "own.toml")
    results = study.sweep(path := write(f"prompts = 'own.toml'\n{PLAYS}"))["results"]
    for name in ("own.toml", "=tiny"):
        (tmp_path / name).unlink()
    moved = (tmp_path / "runs/s").rename(tmp_path / "moved")
    assert results and study.sweep(path, out=moved, collect=True)["results"] == results


def test_replaced_weights_never_give_the_old_figures(write, tmp_path, in_this_process):
    model, path = tiny.saved(tmp_path / "own"), write(PLAYS, '["own"]')
    results = study.sweep(path)["results"]
    tiny.saved(model, seed=1)
    collected = study.sweep(path, collect=True)
    assert (collected["jobs"][0]["status"], collected["results"]) == ("waiting", [])
    assert len(pd.read_csv(tmp_path / "runs/s/earlier/1/results.csv")) == len(results) > 0
    refused = study.sweep(path)
    assert "weights differ" in refused["jobs"][0]["error"] and refused["results"] == []
    tiny.saved(model)
    assert study.sweep(path)["results"] == results


def test_a_stamp_follows_the_hubs_commit_and_an_adapters_base(tmp_path, monkeypatch):
    cache = tmp_path / "models--some--model"
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    (cache / "refs").mkdir(parents=True)
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "some/model"}')
    stamps = []
    for commit in ("a" * 40, "b" * 40):
        (cache / "snapshots" / commit).mkdir(parents=True)
        (cache / "snapshots" / commit / "config.json").write_text("{}")
        (cache / "refs/main").write_text(commit)
        stamps += [stamp_of(name, ask_hub=False) for name in ("some/model", str(tmp_path))]
    assert len(set(stamps)) == 4 and stamp_of(f"some/model@{'a' * 40}", ask_hub=False) == stamps[0]
    assert stamp_of("some/other", ask_hub=False) is None


def test_a_job_without_a_stamp_is_collected_and_checked_once(write, tmp_path, in_this_process):
    model, path = tiny.saved(tmp_path / "own"), write(PLAYS, '["own"]')
    results = study.sweep(path)["results"]
    [outcome] = tmp_path.glob("runs/s/jobs/*/outcome.json")
    outcome.write_text('{"error": null}')
    assert study.sweep(path, collect=True)["results"] == results
    os.utime(model / "config.json", (later := outcome.stat().st_mtime + 1, later))
    assert study.sweep(path, collect=True)["results"] == []
    (tmp_path / "runs/s/jobs/grid.json").unlink()
    assert study.sweep(path)["results"] == study.sweep(path)["results"] == results
    assert len(in_this_process) == 2


@pytest.mark.parametrize("name", ["jobs/train.sh", "jobs/grid.json", "jobs", "results.csv"])
def test_a_folder_of_other_jobs_is_left_alone(write, tmp_path, name):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    path.write_text('[{"name": "mine"}]')
    with pytest.raises(FileExistsError, match="holds no sweep"):
        study.sweep(write(PLAYS), out=tmp_path / "out")
    assert [x for x in (tmp_path / "out").rglob("*") if x.is_file()] == [path]


def test_a_line_break_in_the_folder_reaches_no_batch_script(write, tmp_path):
    with pytest.raises(ValueError, match="no line break"):
        study.sweep(write(PLAYS), out=tmp_path / "a\nb", slurm=True)
    assert not (tmp_path / "a\nb").exists()


def test_a_job_has_a_process_of_its_own_and_its_death_is_named(write, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(subprocess, "run", lambda *a, **_: subprocess.CompletedProcess(a, -9))
        assert "lack of memory" in study.sweep(write(PLAYS))["jobs"][0]["error"]
    assert study.sweep(write(PLAYS))["jobs"][0]["status"] == "done"


def test_slurm_gets_one_array_once_and_a_job_that_vanishes_has_failed(write, tmp_path, monkeypatch):
    """With stand-ins for its programs. benchmarks/slurm.sh does this on a real one."""
    tools, queue = tmp_path / "bin", tmp_path / "queue"
    tools.mkdir()
    scripts = {
        "sbatch": f'cat "$1" >> {tmp_path}/script; echo Submitted batch job 7',
        "squeue": f"cat {queue}",
        "srun": "",
    }
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    queue.write_text("7_0\n7_1\n")
    path = write(f"seeds = [0, 1]\n{PLAYS}[slurm]\npartition = 'short'\ngpus = 2")
    for _ in range(2):
        jobs = study.sweep(path, slurm=True, wait=False)["jobs"]
        assert [job["status"] for job in jobs] == ["queued"] * 2
    script = (tmp_path / "script").read_text()
    assert script.count("--array=0-1") == 1 and "--partition=short" in script and "node=2" in script

    slurm.Resumable().checkpoint(str(tmp_path / "runs/s/jobs" / jobs[0]["job"])).result()
    queue.write_text("")
    jobs = study.sweep(path, collect=True)["jobs"]
    assert [job["status"] for job in jobs] == ["done", "failed"] and "7_1" in jobs[1]["error"]
