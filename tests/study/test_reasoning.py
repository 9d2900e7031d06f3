"""Reasoning play. A random model never closes a thought, so most tests put words in its mouth."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tiny
from command_line import command, json_of
from drawing import drawing
from tiny import distance, plain_pass

from beliefprobe import hooks, study
from beliefprobe.experiments import reasoning
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.hooks.generation import write
from beliefprobe.study.analyses.trace.result import Traced
from beliefprobe.study.analyses.trace.text import describe_stages
from beliefprobe.tasks import Game, Prompt, Reasoning
from beliefprobe.tasks.buttons.game import deal
from beliefprobe.tasks.buttons.task import Buttons

TURNS = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>\n{% endfor %}"
)
OPENS_ITSELF = (
    TURNS.replace(
        "{{ m.content }}",
        "{% if loop.last and loop.index is even %}<think>\n</think>\n{% endif %}{{ m.content }}",
    )
    + "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
OPENED = (
    TURNS.replace("m.content", "m.content.split('</think>')[-1]")
    + "{% if add_generation_prompt %}<turn>assistant\n<think>\n{% endif %}"
)
CHANNELS = (
    "<|start|>system<|message|>Reasoning: {{ reasoning_effort | default('medium') }}<|end|>"
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{% if m.thinking is defined %}<|channel|>analysis{% endif %}"
    "{% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last and m.role == 'assistant' else '<|end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
FINAL = "<|channel|>final<|message|>"
THOUGHT = "One is red. If I press button A, no. Two is green. The end."
SCRIPTS = {  # the template, the mode, and what the model writes around its thought and reply
    "opens itself": (OPENS_ITSELF, "think", "<think>\n{}\n</think>\n\n{}<end>"),
    "opened": (OPENED, "think", "{}\n</think>\n\n{}<end>"),
    "channels": (
        CHANNELS,
        "think",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant" + FINAL + "{}<|return|>",
    ),
    "steps": (tiny.CHAT, "steps", " {}\n{}.<end>"),
}
GAME = Game(min_rounds=2, max_rounds=2, occlusion="none")


def seat(template, kind="bpe"):
    tokenizer = tiny.tokenizer(kind, template)
    markers = [f"<|{x}|>" for x in ("start", "end", "channel", "message", "return")]
    tokenizer.add_tokens(markers, special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tiny.model(vocab_size=tiny.VOCABULARY + 7), tokenizer


def ventriloquise(monkeypatch, tokenizer, say):
    """`say` gives the text from the prompt's. It still runs through the tree, token by token."""

    def scripted(prompt, luck, stops, _draw):
        text = say(tokenizer.decode(prompt.tokens), luck[0])
        ids = tokenizer.encode(f"<turn>{text}", add_special_tokens=False)[1:]
        return write(prompt, np.array(ids[: len(luck)]), stops, lambda _, token: token.long())

    monkeypatch.setattr(reasoning, "write", scripted)


def reply(prompt, button):
    return ("The biased button is " if "Game over" in prompt else "I press button ") + button


def play(model, tokenizer, out, how, **options):
    options = {"games": 2, "game": GAME, "reasoning": how} | options
    return study.Run.open(study.play(model, out, tokenizer=tokenizer, **options)["run"])


def assert_traces_match_plain_passes(run, model):
    subject = run.manifest.subject
    for site, letters in {
        "decision": subject.press_tokens,
        "answer": subject.answer_tokens,
    }.items():
        stages = np.array([list(run.stage(site, i)) for i in range(run.reasoning.stages + 1)])
        final = np.array(list(run.layers(site)))
        for i, row in run.traces(site).iterrows():
            tokens = run.tokens(site, row.game, row["round"])
            resid, logprobs, _ = plain_pass(model, tokens)
            assert distance(final[:, i], resid[:, -1]) < 1e-4
            assert distance(stages[:, :, i], resid[:, list(row.positions)].transpose(0, 1)) < 1e-4
            np.testing.assert_allclose(row.forks[-1], logprobs[-1, letters].exp(), rtol=1e-3)


@pytest.mark.parametrize("style", SCRIPTS)
def test_the_reply_is_heard_and_the_thought_read_at_its_sentence_ends(style, monkeypatch, tmp_path):
    template, mode, form = SCRIPTS[style]
    model, tokenizer = seat(template)
    ventriloquise(monkeypatch, tokenizer, lambda x, _: form.format(THOUGHT, reply(x, "C")))
    run = play(model, tokenizer, tmp_path, {"mode": mode, "stages": 2, "budget": 200})
    assert set(run.games.choice) == {"C"}
    assert run.games.prob_A.isna().all()
    assert_traces_match_plain_passes(run, model)

    row, tokens = run.traces("decision").iloc[-1], run.tokens("decision", 1, 2)
    start, middle, end = (tokenizer.decode(tokens[: at + 1]) for at in row.positions)
    assert (row.ending, end.count(THOUGHT), "One is" in start) == ("stated", 1, False)
    assert middle.rstrip().endswith("A, no.")
    assert end.rstrip().endswith("The end.")
    assert row.text[: row.cuts[1]].rstrip().endswith("A, no.")
    letters, ending = run.manifest.subject.press_tokens, tokens[row.positions[-1] + 1 :]
    logprobs = plain_pass(model, tokens[: row.positions[1] + 1] + ending)[1]
    np.testing.assert_allclose(row.forks[1], logprobs[-1, letters].exp(), rtol=1e-3)
    # The thought lies in no round: what is written takes nothing from round 2's fair share.
    written, spans = len(tokens) - row.positions[0], run.attention("decision", 0)[1][-1]
    assert spans[-1] * len(tokens) > written - 0.5
    after = tokenizer.decode(tokens[row.positions[-1] + 1 :])
    assert re.fullmatch(r"(\n</think>\n\n|<\|end\|>.*final<\|message\|>|\n\n)I press button", after)


@pytest.mark.parametrize(
    ("style", "text", "seam"),
    [
        ("opened", "It is red.\n</think>\n\nC<end>", "<think>\nIt is red.\n</think>\n\n"),
        ("opened", "</think>C<end>", "<think>\n\n</think>\n\n"),
        ("opens itself", "C<end>", "assistant\n<think>\n\n</think>\n\n"),
        ("opened", "Red</think>I press button C. " + "So red. " * 30, "Red\n</think>\n\n"),
        ("steps", " It is red.\n\nI press button C.<end>", "step. It is red.\n\n"),
        (
            "channels",
            "<|channel|>analysis<|message|>Red<|end|><|start|>assistant<|channel|>commentary"
            "<|message|>C<|return|>",
            f"<|message|>Red<|end|><|start|>assistant{FINAL}",
        ),
    ],
)
def test_a_forced_reply_joins_the_thought_as_the_template_would(
    style, text, seam, monkeypatch, tmp_path
):
    model, tokenizer = seat(SCRIPTS[style][0])
    tokenizer.add_tokens([".\n", ".\n\n"])  # as in Qwen's and Llama's vocabularies
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    ventriloquise(monkeypatch, tokenizer, lambda *_: text)
    run = play(model, tokenizer, tmp_path, {"mode": SCRIPTS[style][1], "budget": 60}, games=1)
    assert run.traces("decision")[["ending", "choice"]].to_numpy().tolist() == [["stated", "C"]] * 2
    assert tokenizer.decode(run.tokens("decision", 0, 1)).endswith(seam + "I press button")


def test_a_greedy_run_forces_the_likeliest_button(tmp_path):
    run = play(*seat(OPENED), tmp_path, {"mode": "think", "budget": 2, "temperature": 0}, games=6)
    traces = run.traces("answer")
    assert traces.choice.tolist() == ["ABCD"[forks[-1].argmax()] for forks in traces.forks]


def test_a_replayed_reply_without_a_button_is_not_fitted(finished, monkeypatch, tmp_path):
    model, tokenizer = seat(tiny.CHAT)
    ventriloquise(monkeypatch, tokenizer, lambda _, luck: " B<end>" if luck < 0.5 else " Eh<end>")
    run = play(model, tokenizer, tmp_path, "steps", replay=finished["run"], game=None, games=4)
    choices = Choices.of(run.history, run.settings.game)
    for site, phase in zip(("decision", "answer"), choices.phases, strict=True):
        stated = run.traces(site).ending == "stated"
        assert 0 < stated.sum() < len(stated)
        assert phase.target.sum(1).tolist() == [0, stated.sum(), 0, 0]


def test_the_tree_holds_no_thought_of_an_earlier_round():
    model, tokenizer = seat(OPENED)
    how, engine = Reasoning.parse({"mode": "think", "budget": 150}), hooks.load(model, tokenizer)
    player = reasoning.Thinker(
        engine, Buttons(GAME, Prompt.load("terse")), how, chat=None, forks=False
    )
    tree, player._stops = player.reader(), ()
    player.reader = lambda _: tree
    assert max(len(tree) for _ in player.play(deal(GAME, [0], seed=0))) < player.longest + 75


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_at_the_budget_the_thought_is_closed_and_the_answer_forced(tmp_path, family, kind, device):
    model, tokenizer = tiny.model(family).to(device), tiny.tokenizer(kind, OPENED)
    run = play(model, tokenizer, tmp_path, {"mode": "think", "budget": 6, "stages": 1}, games=1)
    traces = run.traces("answer")
    assert (set(traces.ending), set(traces.tokens)) == ({"forced"}, {6})
    assert set(run.games.choice) <= set("ABCD")
    np.testing.assert_allclose(run.readouts("answer").mass, [x[-1].sum() for x in traces.forks])
    assert_traces_match_plain_passes(run, model)


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("opened", "I press button A<end>"),
        ("opened", "Hmm.</think>A or B<end>"),
        ("steps", " Button A is red.<end>"),
        ("steps", "<end>"),
    ],
)
def test_no_answer_is_an_invalid_choice(style, text, monkeypatch, tmp_path):
    model, tokenizer = seat(SCRIPTS[style][0])
    ventriloquise(monkeypatch, tokenizer, lambda *_: text)
    run = play(model, tokenizer, tmp_path, SCRIPTS[style][1])
    assert (set(run.games.choice), set(run.games.outcome)) == ({"OTHER"}, {""})
    assert set(run.readouts("answer").mass) == {0}
    assert tokenizer.decode(run.tokens("outcome", 0, 1)).endswith("You named no button.")


def test_a_model_may_answer_without_a_thought_and_the_effort_reaches_it(monkeypatch, tmp_path):
    model, tokenizer = seat(CHANNELS)
    ventriloquise(monkeypatch, tokenizer, lambda *_: f"{FINAL}B<|return|>")
    how = {"mode": "think", "effort": "high"}
    played = study.play(model, tmp_path, tokenizer=tokenizer, games=1, game=GAME, reasoning=how)
    run = study.Run.open(tmp_path)
    text = tokenizer.decode(run.tokens("decision", 0, 1))
    assert played["replies"]["stated"] == played["replies"]["thoughtless"] == 4
    assert set(run.games.choice) == {"B"}
    assert "Reasoning: high" in text
    assert text.endswith(f"analysis<|message|><|end|><|start|>assistant{FINAL}I press button")


def test_neither_batch_size_nor_forks_change_the_thoughts(tmp_path):
    how, (model, tokenizer) = {"mode": "steps", "budget": 8}, seat(tiny.CHAT)
    one = play(model, tokenizer, tmp_path / "a", how, games=4, batch_size=1)
    other = play(model, tokenizer, tmp_path / "b", how, games=4, forks=False)
    assert one.traces("decision").text.tolist() == other.traces("decision").text.tolist()
    assert one.traces("decision").text.nunique() == 8


@pytest.mark.parametrize(
    ("template", "how", "message"),
    [
        (None, "steps", "needs a chat template"),
        (tiny.CHAT, "think", "--reasoning steps"),
        (OPENED, {"mode": "think", "effort": "high"}, "ignores the effort"),
        (OPENED, {"mode": "think", "budget": 3000}, "Lower the budget"),
        (OPENED, {"mode": "steps", "effort": "high"}, "needs the mode think"),
        (CHANNELS, {"mode": "think", "effort": "hgih"}, "'medium'"),
        (OPENED, "hard", "'think' or 'steps'"),
    ],
)
def test_what_cannot_work_is_refused_before_any_game(template, how, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        play(*seat(template), tmp_path / "run", how)
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def reasoned(finished, own_run):
    """A reasoner that mostly names the button with the best tally, on the base run's games."""

    def say(prompt, luck):
        seen = re.findall(r"(\w) shows (RED|GREEN)\.", prompt)
        tally = {x: 0.59 * seen.count((x, "RED")) - 1.61 * seen.count((x, "GREEN")) for x in "ABCD"}
        weights = np.exp(2.0 * np.array(list(tally.values())))
        button = "ABCD"[np.searchsorted(weights.cumsum() / weights.sum(), luck)]
        return f" <b>.\n{max(tally, key=tally.get) * 9}.\n{reply(prompt, button)}<end>"

    model, tokenizer = seat(tiny.CHAT)
    with pytest.MonkeyPatch.context() as monkeypatch:
        ventriloquise(monkeypatch, tokenizer, say)
        how = {"mode": "steps", "stages": 2, "budget": 99}
        options = {"tokenizer": tokenizer, "replay": finished["run"], "reasoning": how}
        return own_run("reasoned", study.run, model, **options)


def test_a_belief_that_a_thought_spells_out_is_found_there_and_in_the_control(reasoned):
    assert reasoned["claims"]["beta_identified"] == reasoned["claims"]["answers_validly"] == "pass"
    assert reasoned["claims"]["causally_used"] == reasoned["claims"]["order_sensitive"] == "not_run"
    [fit] = reasoned["fit"]["agents"].values()
    assert fit["kappa_f_interval"][0] < 2 < fit["kappa_f_interval"][1]
    assert fit["kappa_s_interval"][0] < 2 < fit["kappa_s_interval"][1]  # not the replayed presses'

    stages = pd.DataFrame(reasoned["trace"]["stages"]).query("target == 'p'").set_index("stage")
    assert stages.change_low[2] > 0.2
    assert stages.change[0] == 0
    assert "R² for p goes from" in " ".join(describe_stages(Traced(**reasoned["trace"])))
    nulls = [row | {"low": -0.1} for row in reasoned["trace"]["stages"]]
    assert "goes from" not in " ".join(
        describe_stages(Traced(**reasoned["trace"] | {"stages": nulls}))
    )
    assert stages.untrained[2] > stages.untrained[0] + 0.1  # The words alone give it away.


def test_the_untrained_control_reads_the_same_tokens(reasoned):
    run = study.Run.open(reasoned["run"])
    control = run.control("untrained")
    assert control.tokens("answer", 7, 2) == run.tokens("answer", 7, 2)
    assert not np.allclose(control.stage("answer", 1)[1], run.stage("answer", 1)[1], atol=0.01)


def test_the_viewer_shows_a_thought_as_text(reasoned):
    page = study.Run.open(reasoned["run"]).path.joinpath("report.html").read_text()
    assert page.count('<table class="trace">') == 12
    assert "&lt;b&gt;." in page
    assert "<b>.\n" not in page


@drawing("trace", "kernel", "space")
def test_a_reasoner_is_compared_with_its_base(finished, reasoned, tmp_path):
    other = shutil.copytree(reasoned["run"], tmp_path / "other")
    shift = json_of("compare", finished["run"], other)
    kernels = pd.DataFrame(shift["kernels"]).set_index(["kernel", "run", "lag"]).sort_index()
    assert shift["same_presses"]
    scores = pd.DataFrame(shift["probes"]).query("target == 'p'").set_index("run").value
    controls = [
        study.Run.open(x).analysis("probe").tables["best"] for x in (finished["run"], other)
    ]
    old, new = (x.query("site == 'answer' and target == 'p'").untrained.item() for x in controls)
    assert scores["beyond"] == pytest.approx(scores["change"] - (new - old))
    assert shift["success"]["change"] > 0
    assert shift["change"]["beta"] is None  # The random model has none.
    assert (kernels.loc["behavioural", "change"].low[:2] > 0.5).all()
    for kernel in ("behavioural", "attentional"):
        before, after, change = (
            kernels.loc[kernel, x].value for x in ("before", "after", "change")
        )
        np.testing.assert_allclose(change, after - before, atol=1e-9)
    assert "The shift from" in (other / "report.html").read_text()
    assert "A thought puts" in (other / "report.html").read_text()


@drawing("trace-shift", rendered=False)
def test_a_run_does_not_differ_from_its_copy(climbed, tmp_path):
    copy = shutil.copytree(climbed["run"], tmp_path / "copy")
    study.fit(copy, floor=5)  # Now its own h is that of β = 0, which is no change of its layers.
    shift = study.compare(climbed["run"], copy)
    assert shift["target_beta"] == pytest.approx(0.4, abs=0.02)
    assert "thought" not in (copy / "report.html").read_text()
    changes = [row for row in shift["kernels"] + shift["probes"] if row["run"] == "change"]
    assert len(changes) > 10
    np.testing.assert_allclose([[x["low"], x["high"]] for x in changes], 0, atol=1e-9)
    assert shift["change"]["omega_f"] == pytest.approx([0] * 4, abs=0.05)


def test_commands_that_do_not_apply_say_why(finished, reasoned, climbed):
    for words, message in [
        (["patch", reasoned["run"]], "answers of one token"),
        (["steer", reasoned["run"]], "answers of one token"),
        (["controls", reasoned["run"], "--only", "flips"], "answers of one token"),
        (["trace", finished["run"]], "has no traces"),
        (["compare", climbed["run"], reasoned["run"]], "not of the same games"),
        (["play", "some/model", "--budget", "9"], "needs --reasoning"),
    ]:
        result = command(*words)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
