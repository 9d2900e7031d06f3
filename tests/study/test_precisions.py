"""The precision is chosen on each command's own texts, recorded, reported, and used again."""

import json
import re

import pytest
import tiny
import torch
from reading import page_of, printed
from tiny import distance, plain_pass

from beliefprobe import study
from beliefprobe.hooks.loading import choosing, rounding
from beliefprobe.study import Experiment, Run
from beliefprobe.study.record.distributed import Processes
from beliefprobe.study.store.precision import RanIn, Rounding, describe_precision
from beliefprobe.tasks import Game

FEW = {"game": Game(min_rounds=3, max_rounds=3), "device": "cpu"}


@pytest.fixture
def tried(monkeypatch):
    """Only float16 is fast, and any model gets a trial. Gives the texts of each trial's passes."""
    monkeypatch.setattr(choosing, "SMALL", 0)
    monkeypatch.setattr(choosing, "fast_dtypes", lambda _: [torch.float16])
    seen, of = [], rounding.Results.of

    def watched(engine, contrasts):
        seen.append([[engine.tokenizer.decode(x.tokens) for x in group] for group in contrasts])
        return of(engine, contrasts)

    monkeypatch.setattr(rounding.Results, "of", watched)
    return seen


def test_a_run_keeps_its_choice_on_another_machine(model_folder, tmp_path, tried, monkeypatch):
    played = study.play(model_folder, tmp_path, games=2, **FEW)
    real, *flips = tried[0][0]
    assert {abs(x.count("shows RED") - real.count("shows RED")) for x in flips} == {1}
    assert played["dtype"] == "mixed-float16" and played["rounding"]["mixed-float16"]["negligible"]

    tried.clear()
    monkeypatch.setattr(choosing, "fast_dtypes", lambda _: [])
    again = study.play(model_folder, tmp_path, games=3, **FEW)
    assert (again["dtype"], again["rounding"]) == (played["dtype"], played["rounding"])
    assert study.controls(tmp_path, only=["flips", "untrained"], device="cpu")["tokens"]
    assert not tried

    run = Run.open(tmp_path)
    stored = torch.from_numpy(run.activations("answer", 1)[0])
    assert (stored != stored.half().float()).float().mean() > 0.9  # Storing has not rounded them.
    assert distance(stored, plain_pass(tiny.model(), run.tokens("answer", 0, 1))[0][1, -1]) < 0.01


def test_all_processes_take_the_first_ones_choice(model_folder, tmp_path, monkeypatch):
    gather = Processes.gather
    monkeypatch.setattr(
        Processes,
        "gather",
        lambda crew, x: ["mixed-float16"] if x == "float32" else gather(crew, x),
    )
    assert study.play(model_folder, tmp_path, games=1, **FEW)["dtype"] == "mixed-float16"


@pytest.mark.parametrize("command", ["anchor", "order", "lists", "privilege"])
def test_each_experiment_is_tried_on_its_own_texts(model_folder, tmp_path, tried, command):
    given, text = {"model": model_folder, "out": tmp_path, "device": "cpu"}, "The old mill. " * 8
    if command == "anchor":
        given |= {"items": tiny.ITEMS[:2], "prompt": tiny.WORDING, "designs": ["positions"]}
        given |= {"anchors": "given", "sentences": 4, "candidates": 32, "samples": 2}
        result, sign = study.anchor(**given, localise=False), "Is it"
    elif command == "order":
        result, sign = study.order(**given, games=1, rounds=3), "Round 3"
    elif command == "lists":
        lists = [{"question": "Which?", "items": ["lamp", "mill", "stone"]}]
        result, sign = study.order(**given, lists=lists), "mill"
    else:
        result, sign = study.privilege(**given, texts=[text]), "old mill"
    assert all(sign in x for group in tried[0] for x in group)
    assert all(len(set(group)) > 1 for group in tried[0])
    assert result["dtype"] == Experiment.open(tmp_path).manifest.subject.dtype == "mixed-float16"
    sentence = RanIn(**result).precision()[0]
    assert "In a trial" in sentence and sentence in (tmp_path / "report.html").read_text()


def test_a_named_dtypes_error_stands_beside_the_ladder(model_folder, tmp_path):
    options = {"games": 10, "controls": False, "attention": False, "game": Game(max_rounds=2)}
    result = study.run(model_folder, tmp_path, dtype="bfloat16", **options)
    stored = json.loads((tmp_path / "manifest.json").read_text())["execution"]["rounding"]
    assert result["play"]["rounding"] == stored and 0 < stored["bfloat16"]["activations"] < 1
    sentence = printed(result).splitlines()[len(result["claims"])]
    assert f"{stored['bfloat16']['activations']:.0%} of their size" in sentence
    assert sentence in re.search('class="methods">(.+?)</p>', page_of(result))[1]
    assert f'</table>\n<p class="note">{sentence}' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("dtype", "tried", "words"),
    [
        ("float32", None, "ran in float32."),
        ("float32", "mixed-bfloat16", "found mixed-bfloat16 too coarse"),
        ("bfloat16", "bfloat16", "by 61% of their size. That is enough to change results."),
        ("bfloat16", None, "was not measured"),
        ("float32+4bit", None, "was not measured"),
    ],
)
def test_the_sentence_claims_only_what_was_measured(dtype, tried, words):
    errors = Rounding(probability=0.004, activations=0.61, negligible=False)
    assert words in describe_precision(dtype, {tried: errors} if tried else {})
