"""`order`, and `privilege` in all its forms."""

import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import tiny
from command_line import command, json_of
from drawing import drawing
from reading import STORED, page_of, printed, where
from safetensors.numpy import load_file

from beliefprobe import hooks, probes, study
from beliefprobe.experiments import orders
from beliefprobe.experiments.play import Player
from beliefprobe.study import Experiment, Run
from beliefprobe.study.analyses.anchor import summary as anchor_results
from beliefprobe.study.analyses.order import summary as order_results
from beliefprobe.tasks import Game, Prompt, simulate
from beliefprobe.tasks.anchoring.lists import Listed
from beliefprobe.tasks.buttons.samplers import Random
from beliefprobe.tasks.buttons.task import Buttons

LIST = {
    "items": ["red", "green", "old", "stone", "mill"],
    "question": "Which?",
    "answers": ["A", "B"],
}


@drawing()
def test_exact_averaging_equals_a_plain_pass_for_every_order(device, tmp_path):
    model, tokenizer = tiny.model().to(device), tiny.tokenizer()
    listed = Listed.parse(LIST | {"items": LIST["items"][:4]})
    result = study.order(model, tmp_path, tokenizer=tokenizer, lists=[listed])
    dialogue, expected, tokens = hooks.Dialogue(tokenizer), [], 0
    pieces = [tokenizer.decode([i]) for i in range(len(tokenizer))]
    ends = [i for i, x in enumerate(pieces) if not (x[0].isalnum() or x[0] == "_")]
    for order in permutations(range(4)):
        stem, row = dialogue.render([listed.turn(order), listed.reply]), []
        for answer in listed.choices:
            ids = dialogue.encode(f"{stem} {answer}")[0]
            logprobs = tiny.plain_pass(model, ids)[1]
            row.append((logprobs[-2, ids[-1]] + logprobs[-1, ends].logsumexp(0)).exp())
        expected.append(np.array(row) / sum(row).item())
        tokens += len(ids)
    found = np.array(
        [[x[key] for x in result["answers"]] for key in ("given", "reverse", "debiased")]
    )
    np.testing.assert_allclose(found, [expected[0], expected[-1], np.mean(expected, 0)], atol=1e-4)
    assert result["effects"]["spread"]["value"] == pytest.approx(np.std(expected, 0)[0], abs=1e-4)
    assert result["tokens"] < tokens  # Prefixes are shared.
    assert "has no sign" in printed(result)


def test_monte_carlo_keeps_its_tolerance():
    def logprobs(asked):
        return np.log(np.where(asked[:, :1] < 2, [0.9, 0.1], [0.2, 0.8]))

    question, errors = (
        orders.Question(list("abcdefgh"), ["A", "B"], np.zeros((8, 2)), 1, logprobs, None),
        [],
    )
    for seed in range(100):
        asked = orders.ask(question, tolerance=0.02, room=64, rng=np.random.default_rng(seed))[
            "orders"
        ]
        errors.append(np.stack(asked.probabilities[2:])[:, 0].mean() - (0.25 * 0.9 + 0.75 * 0.2))
    assert 0.014 < np.sqrt(np.mean(np.square(errors))) < 0.024


def test_a_long_list_is_refused_before_the_model_is_loaded(tmp_path):
    (path := tmp_path / "l.toml").write_text(f'question = "Q"\nitems = {list("abcdefgh")}')
    result = command(
        "order", "no/model", "--lists", path, "--method", "exact", "--out", tmp_path / "r"
    )
    assert result.exit_code == 2
    assert "up to 7 items; 8 have 40,320 orders. Use --method monte-carlo" in result.stderr
    assert not (tmp_path / "r").exists()


@drawing()
def test_a_list_by_monte_carlo_from_the_command_line(model_folder, tmp_path):
    (path := tmp_path / "l.toml").write_text(f'question = "Q"\nitems = {["<i>", *"abcde"]}')
    words = ["order", model_folder, "--lists", path, "--tolerance", 0.05, "--out", tmp_path / "r"]
    result = json_of(*words)
    assert not result["lists"][0]["exact"]
    assert 0 < max(x["error"] for x in result["answers"]) <= 0.05
    assert "&lt;i&gt;" in page_of(result)
    assert "Monte Carlo" in command(*words).stdout


@drawing()
def test_a_forgetful_organism_shows_recency(organism, tmp_path):
    result = study.order(organism["model"], tmp_path, games=8, dtype="float32")
    assert result["effects"]["early_minus_late"]["high"] < 0
    assert (np.diff([x["value"] for x in result["positions"]]) > 0).all()
    assert "recency" in printed(result)


def test_a_habit_that_ignores_the_colours_is_no_recency():
    game = Game(min_rounds=4, max_rounds=4)
    engine = hooks.load(tiny.model(), tiny.tokenizer())
    player = Player(engine, Buttons(game, Prompt.load("standard")), chat=None, forks=False)
    question = orders.game_questions(player, simulate(Random(), game, games=1000))
    assert abs(np.mean([question(i).support.sum(1) for i in range(1000)])) < 0.06  # unweighted, 0.2


def test_a_head_that_favours_the_first_round_ranks_first():
    rng, uniform = np.random.default_rng(0), np.tile([0.4, 0.1, 0.2, 0.3], (30, 1))
    received = uniform[:, None].repeat(3, 1) * rng.uniform(0.99, 1.01, (30, 3, 4))
    received[:, 1] = [0.4, 0.3, 0.2, 0.1]
    received[:, 2] = [0.999, 0.001, 0, 0]  # It hardly looks at the rounds.
    ranking = probes.privilege([(received, uniform)], np.full(30, 3), np.arange(30)).ranking
    assert ranking["head"][0] == 1
    np.testing.assert_allclose(ranking.value, [0.4, 0, 0], atol=0.002)


def test_the_raw_form_of_games_equals_what_play_stored(finished):
    run = Run.open(finished["run"])
    spans = load_file(run.path / "controls/attention/0000000/arrays.safetensors")
    received, uniform = run.attention("path", 1)
    np.testing.assert_allclose(spans["raw.path.received"][1], received[:50], atol=2e-3)
    np.testing.assert_allclose(spans["raw.path.uniform"][1], uniform[:50], atol=2e-3)
    assert set(run.analysis("privilege").tables["form_ends"].form) == set(hooks.profiles.FORMS)
    assert "weighted by values" in page_of(finished)


def test_a_released_run_says_how_to_get_the_other_forms(tmp_path):
    shutil.copytree(STORED / "format-2", tmp_path / "run")
    assert "controls --only attention" in command("privilege", tmp_path / "run").stdout


@drawing()
def test_privilege_of_texts_under_uniform_attention_is_its_null(tmp_path):
    model = tiny.model()
    for block in model.model.layers:
        block.self_attn.q_proj.weight.data.zero_()
    (path := tmp_path / "t.txt").write_text("The lamp was red. " * 20, encoding="utf-8")
    options = {"model": model, "tokenizer": tiny.tokenizer(), "out": tmp_path / "run"}
    result = study.privilege(texts=[path, "The mill was green. " * 9], **options)
    tables = Experiment.open(result["run"]).results.tables
    np.testing.assert_allclose(where(tables["form_spans"], form="raw").ratio, 1, atol=1e-4)
    assert where(tables["monotony"], form="raw", measure="pairs").value.max() < 1e-9
    gaps = where(tables["gaps"], form="raw", attention="measured", length=16)
    assert gaps.value.item() == pytest.approx(2 * (1 / np.arange(1, 16)).sum(), 1e-4)
    assert "sinks, among 2 texts: none" in printed(result)
    with pytest.raises(ValueError, match="needs 16"):
        study.privilege(texts="red", **options | {"out": tmp_path / "short"})
    with pytest.raises(ValueError, match="run folder alone"):
        study.privilege(tmp_path / "run", **options)


@drawing()
def test_experiments_of_format_1_open_whole(tmp_path):
    stored = shutil.copytree(STORED / "experiments-1", tmp_path / "runs")
    anchor, order, text = (Experiment.open(stored / name) for name in ("anchor", "order", "text"))
    stages = anchor.stage("edits-2-1-1"), anchor.stage("probe-2")
    for run, again, key in [
        (anchor, anchor_results.analyse(anchor, stages, None), "overall"),
        (order, order_results.analyse(order), "effects"),
    ]:
        for measure, row in run.results.summary[key].items():
            assert again.dump()[key][measure]["value"] == pytest.approx(row["value"], abs=1e-9)
    page = study.report(anchor, order, text, out=tmp_path / "all.html")["report"]
    assert Path(page).read_text(encoding="utf-8").count("<img") == 6
