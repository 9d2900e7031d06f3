"""Logs as tokens, against whole texts and plain transformers."""

import numpy as np
import pandas as pd
import pytest
import tiny
from coin import Coin
from numpy.testing import assert_allclose
from tiny import distance, plain_pass

from beliefprobe import hooks
from beliefprobe.errors import InputError
from beliefprobe.experiments import expectations, mediation, patching
from beliefprobe.experiments.logs import LogReader, LogTexts
from beliefprobe.tasks import Log
from beliefprobe.tasks.catalogue import load_task

SHORT = {"min_rounds": 4, "max_rounds": 4}
SWAPPED = Log(labels=("D", "C", "B", "A"), red="GREEN", green="RED", rules="$count buttons.")


def read(model, task, games, **options):
    seat = LogReader(hooks.load(model, tiny.tokenizer()), task, forks=True, **options)
    played = [x for step in seat.play(task.deal(range(games), seed=0)) for x in step]
    return seat, played


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("prompt", [*Log.names(), SWAPPED])
def test_each_fork_is_its_own_text_in_plain_transformers(prompt, chat, device):
    model, tokenizer, task = (
        tiny.model("gpt2").to(device),
        tiny.tokenizer(),
        load_task("watch", SHORT, prompt),
    )
    seat, [_, played] = read(model, task, 2, chat=chat)
    game, page, forks = (
        played.history,
        task.page,
        [x for x in played.readouts if x.site == "prediction"],
    )
    for round, button in ((1, 0), (3, 2), (4, 3)):
        log = "".join(task.every_line[i] for i in task.lines(game)[0, :round]) + page.cues[button]
        texts = [(page.opening + log + colour).lstrip("\n") for colour in page.answers]
        if chat:
            request = f"{page.opening}\n{page.request}".strip()
            texts = [seat.dialogue.render([request, log[1:] + x]) for x in page.answers]
        red, green = tokenizer(texts, add_special_tokens=not chat).input_ids
        fork = forks[4 * (round - 1) + button]
        at = len(fork.tokens)
        assert red[:at] == green[:at] == fork.tokens.tolist() and red[at] != green[at]
        states, logprobs, _ = plain_pass(model, red[:at])
        assert distance(fork.tensors["resid_post"], states[:, -1]) < 1e-4
        odds = logprobs[-1, red[at]] - logprobs[-1, green[at]]
        assert game.odds[0, round - 1, button] == pytest.approx(odds.item(), abs=1e-3)


@pytest.mark.hub
def test_gpt2_gets_its_bos_which_its_tokenizer_does_not_add():
    from transformers import AutoTokenizer

    tokenizer, task = (
        AutoTokenizer.from_pretrained("openai-community/gpt2"),
        load_task("watch", SHORT),
    )
    texts = LogTexts(hooks.Dialogue(tokenizer), task)
    fork = texts.last_question(task.deal([0], seed=0), 0).forks[1]
    assert tokenizer.decode(fork.tokens).startswith("<|endoftext|>")
    assert len({len(x.tokens) for alike in texts.variants() for x in alike}) == 1
    assert fork.spans.tolist() == [0, 1, 1, *np.repeat([2, 3, 4], 3), 5, 5]
    glued = type("Glued", (Coin,), {"symbols": ("a", "n"), "__module__": __name__})
    with pytest.raises(InputError, match="merges"):
        LogTexts(hooks.Dialogue(tokenizer), load_task(glued))


@pytest.mark.parametrize(
    ("settings", "share", "verdict"),
    [
        ({"num_hidden_layers": 1}, 0, "looked up"),  # No token can pass on what it has seen.
        ({"num_hidden_layers": 6, "sliding_window": 2}, 1, "kept"),  # Only that can bridge a gap.
    ],
)
def test_a_belief_that_can_only_be_kept_or_only_looked_up_is_called_so(settings, share, verdict):
    task = load_task("hmm", {"min_rounds": 8, "max_rounds": 8})
    seat, played = read(tiny.model("mistral", **settings), task, 40, chat=False)
    games = played[0].history.join([x.history for x in played])
    pairs = task.pairs(games, 40, lag=4, swap=False, seed=0)
    pairs = pairs.take(np.flatnonzero(pairs.lags > 2))
    changes = [
        x for part in patching.patch_cells(seat, pairs, {}, [], later=True, seed=0) for x in part
    ]
    text = np.array([x.logits - x.logits.mean() for x in changes if x.patch == "text"])
    table = expectations.scored(changes, pairs, *expectations.predictions(task, pairs, text))
    found = mediation.keeping(table, seed=0)
    assert (found["verdict"], found["share"]) == (verdict, pytest.approx(share, abs=0.15))
    assert mediation.keeping(table.assign(observed=0.0), seed=0) is None
    opposed = table.observed.where(table.patch != patching.LATER, -table.predicted)
    assert mediation.keeping(table.assign(observed=opposed), seed=0)["verdict"] is None


def test_a_whole_patch_of_the_last_layer_on_every_fork_is_the_flipped_game():
    task = load_task("watch", SHORT, Log(red="RED", green="GREEN"))
    seat, played = read(tiny.model(), task, 6, chat=False)
    pairs = task.pairs(
        played[0].history.join([x.history for x in played]), 6, lag=2, swap=False, seed=0
    )
    [changes] = patching.patch_cells(
        seat, pairs, {}, [patching.Cell("prediction", 1, "whole")], seed=0
    )
    moved = pd.DataFrame(changes).groupby("patch").logits.apply(np.stack)
    assert np.abs(moved["text"]).min() > 1e-4
    assert_allclose(moved["whole"], moved["text"], atol=1e-4)
