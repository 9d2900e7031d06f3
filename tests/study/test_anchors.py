"""`anchor` on a small model that was taught to anchor, by known amounts."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tiny
import torch
from command_line import json_of
from drawing import drawing
from reading import page_of, printed, where
from transformers import AutoModelForCausalLM

from beliefprobe import hooks, study
from beliefprobe.experiments.anchoring import Anchoring
from beliefprobe.experiments.estimates import Estimator
from beliefprobe.study import Experiment, Run
from beliefprobe.tasks.numbers.numerals import GOES_ON

OPTIONS = {"items": tiny.ITEMS, "prompt": tiny.WORDING, "anchors": "given", "sentences": 4}
OPTIONS |= {"designs": ["positions"], "windows": 1, "heads": 1, "dtype": "float32"}
QUICK = OPTIONS | {"items": tiny.ITEMS[:2], "localise": False}
COPIED = np.array([0.7, 0.35, 0.175, 0.0875])  # by position; else it says 5, or nothing


@pytest.fixture(scope="module")
def anchored(once):
    return once("anchored", teach_to_anchor)[0]


def teach_to_anchor(folder):
    """A fifth of its replies hold no number."""
    model, tokenizer, plan = tiny.model(initializer_range=0.1), tiny.tokenizer(), tiny.plan()
    estimator, texts, targets = Estimator(hooks.load(model, tokenizer), plan, chat=None), [], []
    token = tokenizer.convert_tokens_to_ids
    for item in range(len(plan.items)):
        for condition in plan.conditions(item)[:8]:
            copied = {"relevant": 1, "no_number": 0}.get(
                condition.design, COPIED[condition.position - 1]
            )
            for number in "28":
                text = estimator.text(item, condition, number if copied else None)
                texts.append([*text.up_to_answer, token("258"[len(texts) % 3])])
                target = torch.zeros(3, tiny.VOCABULARY)
                target[0, text.lead[0]] = target[2, token("<end>")] = 1
                target[1, token([number, "5", "<end>"])] = torch.tensor(
                    [0.8 * copied, 0.8 - 0.8 * copied, 0.2]
                ).float()
                targets.append(target)
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
    ends, targets = (
        torch.tensor(list(map(len, texts)))[:, None] - torch.tensor([3, 2, 1]),
        torch.stack(targets),
    )
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=500)
    for rows in torch.randint(len(texts), (500, 24)):
        states = model.model(ids[rows]).last_hidden_state[torch.arange(24)[:, None], ends[rows]]
        torch.nn.functional.cross_entropy(model.lm_head(states).mT, targets[rows].mT).backward()
        optimiser.step(), schedule.step(), optimiser.zero_grad()
    model.save_pretrained(folder), tokenizer.save_pretrained(folder)


@pytest.fixture(scope="module")
def result(anchored, tmp_path_factory):
    with drawing():
        return study.anchor(anchored, tmp_path_factory.mktemp("runs") / "run", scale=2, **OPTIONS)


def by_position(result, measure):
    return [row["value"] for row in result["positions"] if row["measure"] == measure]


def test_the_planted_effects_come_back(result):
    np.testing.assert_allclose(by_position(result, "copying"), COPIED, atol=0.05)
    np.testing.assert_allclose(by_position(result, "shift"), 1 - (1 - COPIED) ** 2, atol=0.07)
    np.testing.assert_allclose(by_position(result, "information"), COPIED * np.log(2), atol=0.05)
    np.testing.assert_allclose(by_position(result, "shift_without_copies"), 0, atol=0.03)
    assert by_position(result, "index") == [1, 0, 0, 0]
    assert result["overall"]["mass"]["value"] == pytest.approx(0.8, abs=0.03)
    assert result["curves"]["shift"]["best"] != "flat"
    assert 0.3 < result["curves"]["shift"]["position_decay"] < 0.7
    contrasts = {x["contrast"]: x for x in result["contrasts"] if x["measure"] == "shift"}
    assert contrasts["early_minus_late"]["low"] > 0.3
    assert contrasts["relevant"]["value"] > 0.95


def test_samples_agree_and_the_unread_are_counted(result):
    assert result["samples"] == 10 * 4 * 2 * 8
    assert result["unread"] / result["samples"] == pytest.approx(0.2, abs=0.05)
    assert abs(result["checks"]["sampled_minus_exact_shift"]["value"]) < 0.1
    assert result["checks"]["noise_information"]["value"] < 1e-9
    assert f"{result['unread']} (" in printed(result)


def test_edits_have_the_effects_that_they_must(result):
    edits = where(Experiment.open(result["run"]).results.tables["item_edits"], position=2)
    whole = edits[edits["head"].isna()].set_index(["edit", "item"])
    clean = whole.value["none"].to_numpy()
    np.testing.assert_allclose(clean, 1 - (1 - COPIED[1]) ** 2, atol=0.15)
    np.testing.assert_allclose(whole.value["knockout"], 0, atol=1e-5)  # in every layer
    assert whole.value["control"].mean() > 0.2
    np.testing.assert_allclose(where(edits, edit="patch_number", layer=1).value, 0, atol=1e-5)
    np.testing.assert_allclose(where(edits, edit="patch_answer", layer=1).value, clean, atol=1e-4)


def test_attention_and_probe_stand_beside_their_controls(result):
    ratio = {
        (x["form"], x["attention"]): x["value"] for x in result["attention"]["privilege_ratio"]
    }
    assert 0 < ratio["raw", "uniform"] < 1
    assert result["attention"]["predicted_d"] == pytest.approx(2 * ratio["raw", "measured"])
    assert {"r2", "shuffled", "untrained"} <= result["probe"].keys()
    assert result["probe"]["shuffled"] < 0.1
    forms = study.privilege(result["run"])["forms"]
    assert {x["form"] for x in forms["shares"]} == {"raw", "sink_free", "value_weighted"}
    assert page_of(result).count("<img") == 4


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
def test_answers_are_whole_and_the_number_is_found(kind, device):
    model, tokenizer = tiny.model().to(device), tiny.tokenizer(kind)
    estimator = Estimator(hooks.load(model, tokenizer), tiny.plan(), chat=None)
    text = estimator.text(0, estimator.plan.middle, "1,250")
    assert tokenizer.decode(text.tokens[text.number]).strip() == "1,250"
    assert set(text.spans[text.number]) == {2}
    answers = ["1", "100", "1."]
    found = estimator.candidates(text, answers).logprobs(estimator.reader([text]), [text.stem()])
    pieces = [tokenizer.decode([*text.tokens[-1:], i]) for i in range(len(tokenizer))]
    pieces = [x.removeprefix(tokenizer.decode(text.tokens[-1:])) for x in pieces]
    ends = [i for i, x in enumerate(pieces) if not GOES_ON.match(x)]
    assert {" red", "%"} <= {pieces[i] for i in ends} and not any(pieces[i].isdigit() for i in ends)
    for answer, score in zip(answers, found[0], strict=True):
        ids = tokenizer.encode(f"{text.rendered} {answer}", add_special_tokens=False)
        logprobs, places = tiny.plain_pass(model, ids)[1], np.arange(len(text.tokens), len(ids))
        expected = logprobs[places - 1, np.array(ids)[places]].sum() + logprobs[-1, ends].logsumexp(
            0
        )
        assert score == pytest.approx(float(expected), abs=1e-3)


def test_a_reply_is_drawn_as_often_as_its_answer_is_scored():
    """The weights rest on this, however a number ends."""
    model, tokenizer = tiny.model(), tiny.tokenizer()
    model.lm_head = torch.nn.Linear(32, tiny.VOCABULARY)
    likely = tokenizer.convert_tokens_to_ids(["Ġ1", "7", ".", ",", ":", "Ġand", "Ġred", "<end>"])
    model.lm_head.bias.data[likely] = 12
    estimator = Estimator(hooks.load(model, tokenizer), tiny.plan(), chat=None)
    texts = [estimator.text(0, estimator.plan.middle, "2")]
    reader = estimator.reader(texts)
    said = estimator.sample(reader, texts, 4000, np.random.default_rng(0))
    counts = said.answer[said.reply.str.startswith(" 1")].value_counts()[:16]
    assert {"1", "1.", "1,", "1:", "17"} <= set(counts.index)
    scores = estimator.candidates(texts[0], counts.index).logprobs(reader, [texts[0].stem()])
    expected = 4000 * np.exp(scores[0])
    assert (abs(counts - expected) < 3.5 * np.sqrt(expected)).all()


def test_calibration_takes_the_models_own_estimates(anchored):
    estimator = Estimator(
        hooks.load(anchored, dtype="float32"), tiny.plan(calibrated=True), chat=None
    )
    [anchors] = Anchoring(estimator).measure(0).tables["anchors"].itertuples()
    assert anchors.calibrated and anchors.matched
    assert (anchors.low, anchors.high) == (3, 6)  # It always says 5, and " 4" is a token shorter.


def test_estimates_of_the_first_format_are_kept_apart_and_measured_again(anchored, tmp_path):
    first = study.anchor(anchored, tmp_path, **QUICK)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["subject"]["identity"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 1}))
    assert study.anchor(anchored, tmp_path, **QUICK)["tokens"] == first["tokens"]
    assert Experiment.open(tmp_path).manifest.format_version == 2
    assert Experiment.open(tmp_path / "earlier/1").results.summary["overall"] == first["overall"]


@drawing(rendered=False)
def test_an_interrupted_run_resumes_and_another_is_refused(anchored, tmp_path):
    options = QUICK | {"designs": ["distance", "background", "load"], "rotations": 2}
    first = study.anchor(anchored, tmp_path, **options)
    assert len({x["contrast"] for x in first["contrasts"]}) == 9
    assert [x["load"] for x in first["recall"]] == [2, 6]
    shutil.rmtree(tmp_path / "items" / "0000001")
    again = study.anchor(anchored, tmp_path, **options)
    assert 0 < again["tokens"] < first["tokens"]
    assert (again["overall"], again["checks"]) == (first["overall"], first["checks"])
    other = AutoModelForCausalLM.from_pretrained(anchored)  # It goes by the same name.
    other.lm_head.weight.data *= 2
    with pytest.raises(FileExistsError, match="weights differ"):
        study.anchor(other, tmp_path, tokenizer=tiny.tokenizer(), **options)
    for change, message in [
        ({"comparison": False}, "comparison is True, not False"),
        ({"items": tiny.ITEMS[1:3]}, "its items differ"),
        ({"dtype": "bfloat16"}, "dtype is float32"),
    ]:
        with pytest.raises(FileExistsError, match=message):
            study.anchor(anchored, tmp_path, **options | change)
    with pytest.raises(FileExistsError, match="holds no games"):
        Run.open(tmp_path)


def test_items_without_numbers_are_left_out_and_counted(model_folder, tmp_path):
    options = QUICK | {"anchors": "calibrated", "samples": 1, "localise": True}
    found = study.anchor(model_folder, tmp_path, **options)
    assert found["overall"] is None  # The anchors alone would look like pure copying.
    assert "2 of the 2 items are left out" in printed(found)
    assert "2 of the items could not be calibrated" in page_of(found)


@drawing()
def test_a_model_without_attention_is_patched_only(tmp_path):
    model, tokenizer = tiny.model("mamba", tie_word_embeddings=False), tiny.tokenizer()
    model.lm_head = torch.nn.Linear(32, tiny.VOCABULARY)
    model.lm_head.bias.data[tokenizer.convert_tokens_to_ids(["Ġ1", "<end>"])] = 20
    options = QUICK | {"items": tiny.ITEMS[:1], "samples": 1, "localise": True, "candidates": 64}
    found = study.anchor(model, tmp_path, tokenizer=tokenizer, **options)
    assert found["attention"] is None
    assert {x["edit"] for x in found["edits"]} == {
        "none",
        "none_matched",
        "patch_number",
        "patch_answer",
    }
    assert "One item gives no interval" in printed(found)


@drawing()
def test_the_command_keeps_text_as_text_and_models_are_held_out(result, anchored, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(anchored)
    model.lm_head.weight.data *= 0.9
    model.save_pretrained(other := tmp_path / "$other_$")
    tiny.tokenizer().save_pretrained(other)
    (items := tmp_path / "items.csv").write_text("question,low_anchor,high_anchor\n<b>,2,80\n")
    texts = tiny.WORDING.model_dump().items()
    (prompt := tmp_path / "w.toml").write_text(
        "\n".join(f"{k} = {json.dumps(x)}" for k, x in texts)
    )
    words = ["anchor", other, "--out", tmp_path / "run", "--items", items, "--prompt", prompt]
    words += ["--sentences", 4, "--anchors", "given", "--no-localise"]
    assert json_of(*words)["unmatched"] == 1
    script = f"""
import sys
from beliefprobe import study
found = study.report({result["run"]!r}, {str(tmp_path / "run")!r}, out={str(tmp_path / "a.html")!r})
assert found["held_out_by_model"]["shift"]["flat"] == 0
assert "transformers" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "&lt;b&gt;" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"position": 5}, "position must be 1 to 4"),
        ({"sentences": 9}, "need 8 fillers"),
        ({"designs": ["loads"]}, "Unknown design"),
        (
            {"items": [tiny.ITEMS[0].model_copy(update={"question": "x " * 3000})]},
            "Item 1 .* context",
        ),
    ],
)
def test_bad_input_is_refused_and_leaves_no_folder(model_folder, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        study.anchor(model_folder, tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()
