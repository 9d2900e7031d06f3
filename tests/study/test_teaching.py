"""`organism --from`, and the transcripts with which to teach a model elsewhere."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch
from command_line import command, json_of
from drawing import drawing
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

from beliefprobe import hooks, study
from beliefprobe.errors import InputError
from beliefprobe.experiments.lessons import lessons_of
from beliefprobe.experiments.teaching import Course, Pupil
from beliefprobe.study.tools import organism
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.buttons.agents import agent_with
from beliefprobe.tasks.catalogue import load_task

GAME = Game(min_rounds=2, max_rounds=2)
RECIPE = {"beta": 0.3, "steps": 6, "game": GAME, "rank": 2, "device": "cpu"}


def adapter(folder):
    found = load_file(Path(folder, "adapter_model.safetensors"))
    return torch.cat([found[name].flatten() for name in sorted(found)])


@pytest.fixture(scope="module")
def taught(model_folder, once):
    def teach(folder):
        return study.organism(folder, base=model_folder, checkpoints=2, **RECIPE)

    return json.loads(once("taught", teach)[1])


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3", "qwen3_moe", "phimoe", "lfm2"])
def test_the_adapter_that_is_loaded_is_the_one_that_was_taught(
    family, device, tmp_path, monkeypatch
):
    monkeypatch.setattr(organism, "_TESTED_ADAPTED", 4)
    base, out = tiny.saved(tmp_path / "base", family), tmp_path / "out"
    result = study.organism(out, base=base, **RECIPE | {"device": device, "steps": 3})

    def fidelity(model):
        engine, task = hooks.load(model, device=device), load_task("buttons", GAME, "bare")
        lessons = lessons_of(
            agent_with(result["agent"], GAME), task, hooks.Dialogue(engine.tokenizer)
        )
        return Pupil(engine, lessons, Course(0, 1, 0, seed=0)).fidelity(4)

    assert fidelity(out) == pytest.approx(result["fidelity"], rel=1e-4)
    assert fidelity(base) != pytest.approx(result["fidelity"], rel=1e-3)


def test_checkpoints_start_with_the_untaught_model_and_play_as_they_were_taught(
    taught, model_folder, tmp_path
):
    first, second = taught["checkpoints"]
    assert [Path(x).name for x in (first, second)] == ["step-0", "step-2"]
    tokens = torch.arange(3, 12)[None]
    untaught, early, last = (
        AutoPeftModelForCausalLM.from_pretrained(x)(tokens).logits
        for x in (first, second, taught["model"])
    )
    assert untaught.allclose(tiny.model()(tokens).logits, atol=1e-5)
    assert not (early.allclose(untaught, atol=1e-3) or early.allclose(last, atol=1e-3))
    settings = study.Run.open(study.play(second, tmp_path, games=2)["run"]).settings
    assert (settings.game, settings.prompt) == (GAME, Prompt.load("bare"))


def test_a_tokenizers_named_templates_are_saved_too(model_folder, tmp_path):
    tokenizer = tiny.tokenizer(template={"default": tiny.CHAT, "thinking": tiny.THINKING})
    taught = study.organism(
        tmp_path, base=model_folder, tokenizer=tokenizer, checkpoints=1, **RECIPE
    )
    assert hooks.load(*taught["checkpoints"]).tokenizer.chat_template == tokenizer.chat_template


def test_a_prompt_and_no_chat_stay_with_the_adapter(model_folder, tmp_path):
    prompt = Prompt.load("terse").model_copy(update={"rules": 'Say "é" \\ $$\n😀 $buttons'})
    options = RECIPE | {"prompt": prompt, "chat": False, "steps": 1}
    study.organism(tmp_path / "out", base=model_folder, **options)
    run = study.Run.open(study.play(tmp_path / "out", tmp_path / "run", games=2)["run"])
    assert run.settings.prompt == prompt and not run.manifest.subject.chat


@pytest.mark.parametrize(
    "options", [{"agent": "greedy"}, {"task": "hmm"}, {"task": "watch", "beta": 0}]
)
def test_any_task_and_agent_is_taught(options, model_folder, tmp_path):
    given = {"base": model_folder, "game": {"min_rounds": 2, "max_rounds": 2}, "batch": 8} | options
    brief, longer = (study.organism(tmp_path / str(x), steps=x, **given) for x in (1, 25))
    assert longer["fidelity"] > brief["fidelity"]


@pytest.mark.parametrize("adapted", [True, False])
def test_a_killed_training_goes_on_to_the_same_weights(adapted, tmp_path, monkeypatch):
    base = tiny.saved(tmp_path / "base")
    recipe = RECIPE | {"checkpoints": 3} | ({"base": base} if adapted else {"rank": None})
    study.organism(whole := tmp_path / "whole", **recipe)
    learn, steps = Pupil._learn, []

    def mortal(pupil, lessons):
        steps.append(pupil.step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        learn(pupil, lessons)

    monkeypatch.setattr(organism, "_KEEP_SECONDS", -1)
    monkeypatch.setattr(Pupil, "_learn", mortal)
    with pytest.raises(KeyboardInterrupt):
        study.organism(out := tmp_path / "out", **recipe)
    with pytest.raises(InputError, match="no config"):
        hooks.load(out)
    with pytest.raises(FileExistsError, match="unfinished training of another"):
        study.organism(out, **recipe | {"beta": 0.2})
    if adapted:
        tiny.saved(base, seed=1)
        with pytest.raises(FileExistsError, match="began with other weights"):
            study.organism(out, **recipe)
        tiny.saved(base)
    study.organism(out, **recipe)
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    files = [
        {x.relative_to(y): x.read_bytes() for x in y.rglob("*.safetensors")} for y in (out, whole)
    ]
    assert files[0] == files[1] and len(files[0]) == 4


def test_two_launched_processes_teach_what_one_does(taught, model_folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"launch --multi_gpu --num_processes 2 --main_process_port {port} -m beliefprobe.study"
    options = "--beta 0.3 --steps 6 --setting max_rounds=2 --rank 2 --device cpu --json"
    words = [
        *launch.split(),
        "organism",
        "--from",
        model_folder,
        "--out",
        tmp_path,
        *options.split(),
    ]
    done = subprocess.run(
        [Path(sys.executable).with_name("accelerate"), *words], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["processes"] == 2
    assert tiny.distance(adapter(tmp_path), adapter(taught["model"])) < 1e-3


def test_the_same_call_keeps_the_folder_and_any_other_is_refused(taught, model_folder):
    same = RECIPE | {"base": model_folder, "checkpoints": 2}
    assert study.organism(taught["model"], **same) == taught | {"seconds": 0}
    for change in (
        {"rank": 4},
        {"prompt": "terse"},
        {"base": None, "rank": None},
        {"chat": False},
        {"dtype": "4bit"},
    ):
        with pytest.raises(FileExistsError):
            study.organism(taught["model"], **same | change)


def test_what_cannot_be_taught_is_refused_before_any_work(taught, model_folder, tmp_path):
    (tiny.saved(mamba := tmp_path / "mamba", "mamba") / "model.safetensors").unlink()
    for options, cause in (
        (["--from", mamba], "peft cannot put LoRA"),
        (["--from", taught["model"]], "has an adapter already"),
        (["--rank", 4, "--no-chat"], "leave out --chat and --rank"),
        (["--from", model_folder, "--steps", 2, "--checkpoints", 3], "at most 2"),
    ):
        done = command("organism", "--beta", 0.3, "--out", tmp_path / "out", *options)
        assert done.exit_code == 2 and cause in done.stderr
        assert not (tmp_path / "out").exists()


@drawing("series", rendered=False)
def test_the_stored_adapter_plays_as_it_did(model_folder, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored/taught", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("base").symlink_to(model_folder)
    stored = json.loads(Path("series/series/summary.json").read_text())
    assert study.pictures("series")["layers"].data.value.notna().all()
    again = study.series("adapter", out="again", games=stored["games"])
    for old, new in zip(stored["members"], again["members"], strict=True):
        assert [new[x] for x in ("r2", "response")] == pytest.approx(
            [old[x] for x in ("r2", "response")], abs=1e-3
        )


@pytest.mark.parametrize("forks", [False, True])
def test_transcripts_are_the_texts_of_play(forks, model_folder, tmp_path):
    table, path, setting = (
        tmp_path / "games.csv",
        tmp_path / "chats.jsonl",
        ["--setting", "max_rounds=4"],
    )
    words = ["--agent", "Humans", "--games", 5, "--out", table, *setting, *["--forks"] * forks]
    assert json_of("simulate", *words, "--transcripts", path)["transcripts"] == str(path)
    study.play(model_folder, tmp_path / "run", replay=table, game=Game(max_rounds=4), forks=forks)
    run, tokenizer = study.Run.open(tmp_path / "run"), tiny.tokenizer()
    answers = pd.read_csv(table).query("phase != 'sample'")
    lines = list(map(json.loads, path.read_text().splitlines()))
    places = run.readouts("answer").itertuples()
    for chat, choice, answer in zip(lines, answers.choice, places, strict=True):
        ids = tokenizer.apply_chat_template(chat["messages"], return_dict=False)
        played = run.tokens("answer", answer.game, answer.round)
        assert ids[: len(played)] == played
        assert tokenizer.decode(ids[len(played)]).strip() == choice


def test_transcripts_replace_only_their_own_file(tmp_path):
    path = tmp_path / "chats.jsonl"
    for games in (2, 3):
        study.simulate("greedy", games=games, transcripts=path)
    assert len(path.read_text().splitlines()) == 3
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        study.simulate("greedy", tmp_path / "games.csv", games=2, transcripts=path)
    assert path.read_text() == "mine" and not (tmp_path / "games.csv").exists()
