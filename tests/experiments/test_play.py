"""Stored activations, probabilities and attention against a plain pass over the stored tokens."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from tiny import distance, plain_pass
from transformers import AutoModelForCausalLM, AutoTokenizer

from beliefprobe import study
from beliefprobe.tasks import Game

PROBS = [f"prob_{letter}" for letter in "ABCD"]


def play(model, tokenizer, out, **options):
    options = {"games": 6, "game": tiny.SHORT} | options
    return study.Run.open(study.play(model, out, tokenizer=tokenizer, **options)["run"])


def plain_readouts(run, model, known):
    """By a readout's tokens: its residuals and logprobs. A model cannot look ahead, so one pass
    over a text also serves every readout that the text starts with."""
    texts = {tuple(x) for game in run.finished for x in run.texts(game).values()}
    while missing := texts - known.keys():
        resid, logprobs, _ = plain_pass(model, longest := max(missing, key=len))
        for text in (x for x in missing if x == longest[: len(x)]):
            known[text] = resid[:, len(text) - 1].clone(), logprobs[len(text) - 1].clone()
    return known


def assert_run_matches_plain_passes(run, model, known=None):
    """`known` keeps the model's plain passes for another run of the same games."""
    known = plain_readouts(run, model, {} if known is None else known)
    subject, table = run.manifest.subject, run.games
    table = table.assign(site=np.where(table.phase == "sample", "decision", "answer"))
    table = table.assign(round=table["round"] - (table.phase == "final"))
    probs = table.set_index(["site", "game", "round"])[PROBS]
    for site in ("decision", "outcome", "answer"):
        stored = np.stack(list(run.layers(site)), axis=1)
        for row, (game, round, mass) in enumerate(run.readouts(site).itertuples(index=False)):
            resid, logprobs = known[tokens := tuple(run.tokens(site, game, round))]
            assert distance(stored[row], resid) < 1e-4
            if site != "outcome":
                letters = subject.press_tokens if site == "decision" else subject.answer_tokens
                expected = logprobs[letters].exp().numpy()
                np.testing.assert_allclose(probs.loc[site, game, round] * mass, expected, rtol=1e-4)

    # The last readout was the last game's final answer: its path has the rules once, and no fork.
    attention = plain_pass(model, tokens)[2][-1]
    for source, expected in {
        "answer": attention[:, -1],
        "path": attention.sum(1),
    }.items():
        received, uniform = (x[-1] for x in run.attention(source, subject.layers - 1))
        tokens = run.attention("answer", subject.layers - 1)[1][-1] * expected.shape[1]
        by_span = torch.stack(
            [x.sum(1) for x in expected.split(tokens.round().astype(int).tolist(), 1)], 1
        )
        assert distance(received, by_span) < 1e-4
        assert uniform.sum() == pytest.approx(expected.shape[1] if source == "path" else 1)


@pytest.mark.parametrize("batch_size", [1, 4, None])
@pytest.mark.parametrize(
    ("family", "template"), [("llama", tiny.CHAT), ("gpt2", None), ("bloom", None)]
)
def test_a_run_equals_plain_transformers(tmp_path, family, template, batch_size, device):
    model = tiny.model(family).to(device)
    run = play(model, tiny.tokenizer(template=template), tmp_path, batch_size=batch_size)
    assert run.manifest.execution.path == ("plain" if family == "bloom" else "tree")
    assert_run_matches_plain_passes(run, model)


def test_the_tree_branches_where_a_template_rewrites_earlier_turns(tmp_path):
    template = tiny.CHAT.replace(
        "{{ m.content }}", "{% if loop.last %}<>{% endif %}{{ m.content }}"
    )
    model = tiny.model()
    assert_run_matches_plain_passes(play(model, tiny.tokenizer(template=template), tmp_path), model)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_models_equal_plain_transformers(tmp_path, name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32", attn_implementation="eager")
    tokenizer = AutoTokenizer.from_pretrained(name)
    known = {}
    for size in (1, 3):
        run = play(
            model,
            tokenizer,
            tmp_path / str(size),
            games=3,
            game=Game(max_rounds=3),
            batch_size=size,
        )
        assert run.manifest.execution.path == "tree"
        assert_run_matches_plain_passes(run, model, known)


def test_neither_batch_size_nor_forks_change_the_games(tmp_path):
    model, tokenizer = tiny.model(), tiny.tokenizer()
    alone = play(model, tokenizer, tmp_path / "a", games=12, batch_size=1).games
    unforked = play(model, tokenizer, tmp_path / "b", games=12, forks=False).games
    assert set(alone.phase) - set(unforked.phase) == {"fork"}
    pd.testing.assert_frame_equal(
        alone.query("phase != 'fork'").reset_index(drop=True), unforked, rtol=1e-4
    )


def test_play_computes_each_distinct_prefix_once(tmp_path):
    result = study.play(
        tiny.model(), tmp_path, tokenizer=tiny.tokenizer(), games=8, game=tiny.SHORT
    )
    run = study.Run.open(tmp_path)
    texts = [
        run.tokens("answer", *key) for key in run.readouts("answer")[["game", "round"]].to_numpy()
    ]
    assert result["tokens"] == len(
        {tuple(text[:n]) for text in texts for n in range(1, len(text) + 1)}
    )


def test_fewer_games_play_at_once_when_memory_runs_out(tmp_path):
    def few_reads_only(_module, _inputs, logits):
        if logits.shape[1] > 4:
            raise torch.OutOfMemoryError

    model, tokenizer = tiny.model(), tiny.tokenizer()
    roomy = play(model, tokenizer, tmp_path / "a", games=16)
    model.lm_head.register_forward_hook(few_reads_only)
    pd.testing.assert_frame_equal(
        play(model, tokenizer, tmp_path / "b", games=16).games, roomy.games, rtol=1e-4
    )


def test_a_huge_activation_survives_bfloat16_storage(tmp_path):
    model = tiny.model().to(torch.bfloat16)
    spike = torch.eye(32, dtype=torch.bfloat16)[3] * 1e5
    model.model.layers[1].register_forward_hook(lambda _m, _i, x: x + spike)
    stored = play(model, tiny.tokenizer(), tmp_path).activations("outcome", 1)
    assert stored.dtype == np.float32
    np.testing.assert_allclose(stored[:, 3], 1e5, rtol=0.01)
